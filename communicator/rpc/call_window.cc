#include "communicator/rpc/call_window.h"

#include <utility>

#include "common/text.h"

namespace parashard {

absl::StatusOr<uint64_t> CallWindow::Call(const Clock& clock, Channel& channel,
                                          proto::Service service, Message request,
                                          const CallOptions& options, uint32_t depth,
                                          Channel::ReplyCallback on_reply) {
  // Small calls are bounded too: at 16,384.
  constexpr size_t kOverhead = 16 << 10;
  const size_t bytes = request.size() + kOverhead;
  std::optional<Seconds> timeout = options.timeout;
  std::unique_lock lock(mutex_);
  const auto has_room = [&] {
    return !closed_.ok() || !bytes_.contains(depth) || bytes_[depth] + bytes <= kMostBytes;
  };
  if (!has_room()) {
    const Seconds start = clock.Now();
    Interrupt interrupt = options.interrupt;
    if (timeout) {
      interrupt =
          WithDeadline(interrupt, clock, *timeout,
                       absl::StrCat(channel.peer(), " was still busy with earlier calls after ",
                                    FormatSeconds(*timeout)));
    }
    PS_RETURN_IF_ERROR(Await(shrunk_, lock, has_room, interrupt));
    if (timeout) *timeout -= clock.Now() - start;
  }
  PS_RETURN_IF_ERROR(closed_);
  bytes_[depth] += bytes;
  ++calls_;
  lock.unlock();
  const auto finish = [this, depth, bytes,
                       on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
    on_reply(std::move(reply));
    const std::lock_guard finishing(mutex_);
    bytes_[depth] -= bytes;
    if (bytes_[depth] == 0) bytes_.erase(depth);
    shrunk_.notify_all();
  };
  request.is_fleeting = true;
  return channel.Call(service, request, finish, timeout);
}

absl::StatusOr<uint64_t> CallWindow::AwaitEmpty(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(shrunk_, lock, [&] { return bytes_.empty(); }, interrupt));
  PS_RETURN_IF_ERROR(closed_);
  return calls_;
}

void CallWindow::Close(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  closed_ = reason;
  shrunk_.notify_all();
}

}  // namespace parashard
