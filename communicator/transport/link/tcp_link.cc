#include "communicator/transport/link/tcp_link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

namespace parashard {
namespace {

// Larger messages are rare, and take the ZeroMQ connection. A receiver holds each message whole.
constexpr size_t kMaxBodyBytes = 256 << 20;

template <typename T>
Buffer BytesOf(const T& value) {
  return Buffer::CopyOf<T>({&value, 1});
}

size_t Padding(size_t size) { return -size % 8; }

Buffer TakeFront(Buffer& bytes, size_t count) {
  return std::exchange(bytes, bytes.Slice(count, bytes.size() - count)).Slice(0, count);
}

void SetOption(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

}  // namespace

TcpLink::TcpLink(Descriptor socket, int epoll, const LinkKeys& keys, Seconds timeout,
                 std::string_view preamble)
    : socket_(std::move(socket)),
      closes_socket_(socket_.get()),
      epoll_(epoll),
      tag_bytes_(keys.sending.empty() ? 0 : Cipher::kTagBytes),
      prefix_bytes_(Buffer::Allocate(WireSize(sizeof(Prefix)))),
      incoming_(prefix_bytes_) {
  if (tag_bytes_ > 0) {
    sealer_.emplace(keys.sending);
    opener_.emplace(keys.receiving);
  }
  const int seconds = static_cast<int>(timeout.count());
  SetOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * seconds);
  SetOption(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket_, IPPROTO_TCP, TCP_KEEPIDLE, std::max(seconds / 2, 1));
  SetOption(socket_, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 10, 1));
  if (!preamble.empty()) unsent_.push_back({Buffer::CopyOf(preamble)});
}

size_t TcpLink::WireSize(size_t size) const {
  return size == 0 ? 0 : size + tag_bytes_ + Padding(size);
}

bool TcpLink::Enqueue(std::span<const Buffer> frames, const std::shared_ptr<void>& held) {
  const Buffer sizes = Buffer::Allocate<uint64_t>(frames.size());
  std::ranges::transform(frames, sizes.As<uint64_t>().begin(), &Buffer::size);
  Prefix prefix{frames.size(), WireSize(sizes.size())};
  for (const Buffer& frame : frames) prefix.body_bytes += WireSize(frame.size());
  if (prefix.body_bytes > kMaxBodyBytes) return false;
  Frames pieces = {BytesOf(prefix), sizes};
  pieces.insert(pieces.end(), frames.begin(), frames.end());
  std::erase_if(pieces, [](const Buffer& piece) { return piece.size() == 0; });

  const std::lock_guard lock(send_mutex_);
  if (sealer_) {
    Buffer wire = Buffer::Allocate(WireSize(sizeof(prefix)) + prefix.body_bytes);
    size_t sealed = 0;
    for (const Buffer& piece : pieces) {
      // The peer opens the first pieces of a large message while the others are sealed.
      if (constexpr size_t kLarge = 128 << 10; sealed >= kLarge && piece.size() >= kLarge) {
        unsent_.push_back({TakeFront(wire, std::exchange(sealed, 0))});
        Write();
      }
      char* out = wire.data() + sealed;
      sealer_->Seal(piece.view(), out);
      std::fill_n(out + piece.size() + tag_bytes_, Padding(piece.size()), 0);
      sealed += WireSize(piece.size());
    }
    unsent_.push_back({wire});
  } else {
    static std::array<char, 8> zeros{};
    for (const Buffer& piece : pieces) {
      unsent_.push_back({piece});
      if (Padding(piece.size()) > 0)
        unsent_.push_back({{nullptr, zeros.data(), Padding(piece.size())}});
    }
  }
  unsent_.back().held = held;
  return true;
}

void TcpLink::Flush() {
  const std::lock_guard lock(send_mutex_);
  Write();
}

void TcpLink::Write() {
  while (!unsent_.empty()) {
    std::array<iovec, 256> pieces;
    msghdr message{.msg_iov = pieces.data(), .msg_iovlen = std::min(pieces.size(), unsent_.size())};
    for (size_t i = 0; i < message.msg_iovlen; ++i)
      pieces[i] = {unsent_[i].bytes.data(), unsent_[i].bytes.size()};
    const ssize_t written = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0 && errno == EAGAIN) break;
    if (written < 0) {
      // Receive then finds the link broken.
      shutdown(socket_.get(), SHUT_RDWR);
      return unsent_.clear();
    }
    for (size_t left = written; left > 0;) {
      Buffer& first = unsent_.front().bytes;
      left -= TakeFront(first, std::min(left, first.size())).size();
      if (first.size() == 0) unsent_.pop_front();
    }
  }
  if (awaits_space_.exchange(!unsent_.empty()) == !unsent_.empty()) return;
  epoll_event event{.events = EPOLLIN | (awaits_space_ ? EPOLLOUT : 0U),
                    .data = {.fd = socket_.get()}};
  epoll_ctl(epoll_, EPOLL_CTL_MOD, socket_.get(), &event);
}

bool TcpLink::Receive(bool is_signaled, Deliver deliver) {
  if (!is_signaled) return true;
  if (awaits_space_) Flush();
  // A busy link gives way now and then, so that the others get their turn.
  constexpr int kBurst = 16;
  for (int reads = 0; reads < kBurst; ++reads) {
    // What follows the missing bytes comes in the same call, so a small message takes only one.
    std::array<char, 4096> ahead;
    const std::span<char> missing = Missing();
    std::array pieces = {iovec{missing.data(), missing.size()}, iovec{ahead.data(), ahead.size()}};
    msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t count = recvmsg(socket_.get(), &message, 0);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    const size_t direct = std::min<size_t>(count, missing.size());
    if (!Advance(direct, deliver)) return false;
    for (std::string_view rest(ahead.data(), count - direct); !rest.empty();) {
      const size_t taken = rest.copy(Missing().data(), Missing().size());
      rest.remove_prefix(taken);
      if (!Advance(taken, deliver)) return false;
    }
    if (count - direct < ahead.size()) break;
  }
  return true;
}

bool TcpLink::Advance(size_t count, Deliver deliver) {
  filled_ += count;
  if (!prefix_) {
    if (filled_ < incoming_.size()) return true;
    const std::optional<Buffer> opened = OpenPiece(sizeof(Prefix));
    if (!opened) return false;
    prefix_ = opened->As<Prefix>()[0];
    if (prefix_->body_bytes > kMaxBodyBytes || prefix_->frames > prefix_->body_bytes) return false;
    incoming_ = Buffer::Allocate(prefix_->body_bytes);
  }
  // Each piece is opened as soon as it has come, while the next ones travel.
  while (opened_.size() <= prefix_->frames) {
    const uint64_t size = opened_.empty() ? prefix_->frames * sizeof(uint64_t)
                                          : opened_[0].As<uint64_t>()[opened_.size() - 1];
    if (size > kMaxFrameBytes || WireSize(size) > incoming_.size()) return false;
    if (WireSize(size) > filled_) return true;
    std::optional<Buffer> piece = OpenPiece(size);
    if (!piece) return false;
    opened_.push_back(*std::move(piece));
  }
  if (incoming_.size() > 0) return false;
  prefix_.reset();
  incoming_ = prefix_bytes_;
  opened_.erase(opened_.begin());
  deliver(std::exchange(opened_, {}));
  return true;
}

std::optional<Buffer> TcpLink::OpenPiece(size_t size) {
  if (size == 0) return Buffer();
  if (opener_ && !opener_->Open({incoming_.data(), size + tag_bytes_})) return std::nullopt;
  const std::string_view padding = incoming_.view().substr(size + tag_bytes_, Padding(size));
  if (padding.find_first_not_of('\0') != std::string_view::npos) return std::nullopt;
  filled_ -= WireSize(size);
  return TakeFront(incoming_, WireSize(size)).Slice(0, size);
}

}  // namespace parashard
