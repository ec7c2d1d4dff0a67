#include "communicator/transport/zmq/zmq_socket.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace parashard {
namespace {

// Below this, a copy costs less than sharing the memory does.
constexpr size_t kSmallFrame = 2048;

zmq::message_t ToMessage(Buffer frame, std::shared_ptr<void> held) {
  if (frame.size() < kSmallFrame && held == nullptr) return {frame.data(), frame.size()};
  struct Owner {
    Buffer frame;
    std::shared_ptr<void> held;
    // ZeroMQ orders its thread after this one too, but where ThreadSanitizer cannot see it.
    std::atomic<bool> is_handed_over = false;
  };
  const auto release = [](void*, void* hint) {
    auto* owner = static_cast<Owner*>(hint);
    if (owner->is_handed_over.load(std::memory_order_acquire)) delete owner;
  };
  auto* owner = new Owner{std::move(frame), std::move(held)};
  // ZeroMQ takes no null pointer, not even for an empty frame.
  void* data = owner->frame.size() > 0 ? static_cast<void*>(owner->frame.data()) : owner;
  zmq::message_t message(data, owner->frame.size(), release, owner);
  owner->is_handed_over.store(true, std::memory_order_release);
  return message;
}

Buffer ToFrame(zmq::message_t message) {
  // ZeroMQ leaves frames where they lay in its receive buffer, at any alignment.
  if (message.size() < kSmallFrame || reinterpret_cast<uintptr_t>(message.data()) % 8 != 0) {
    return Buffer::CopyOf(message.to_string_view());
  }
  auto owner = std::make_shared<zmq::message_t>(std::move(message));
  return {owner, owner->data(), owner->size()};
}

// The C calls are used below because cppzmq throws when a signal interrupts one.
template <typename Call>
bool Retrying(Call call) {
  while (call() < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool HasInput(zmq::socket_t& socket) {
  int events = 0;
  size_t size = sizeof(events);
  Retrying([&] { return zmq_getsockopt(socket.handle(), ZMQ_EVENTS, &events, &size); });
  return (events & ZMQ_POLLIN) != 0;
}

// The kernel vouches for this. ZeroMQ gives an ipc:// peer as ":uid:gid:pid", and a TCP peer as its
// address, in which two colons at the start would be next to each other.
pid_t LocalSender(zmq::message_t& message) {
  const char* address = zmq_msg_gets(message.handle(), "Peer-Address");
  const std::string_view text = absl::StripPrefix(address == nullptr ? "" : address, "localhost");
  pid_t pid = 0;
  const bool is_local = text.starts_with(':') && !text.starts_with("::") &&
                        absl::SimpleAtoi(text.substr(text.rfind(':') + 1), &pid);
  return is_local ? pid : 0;
}

}  // namespace

MonitorEvent MonitorEvent::Read(const char* frame) {
  MonitorEvent report;
  std::memcpy(&report.kind, frame, sizeof(report.kind));
  std::memcpy(&report.descriptor, frame + sizeof(report.kind), sizeof(report.descriptor));
  return report;
}

Frames ZmqSocket::Receive(zmq::socket_t& socket, Sender* sender) {
  Frames frames;
  for (bool more = true; more;) {
    zmq::message_t message;
    if (!Retrying([&] { return zmq_msg_recv(message.handle(), socket.handle(), ZMQ_DONTWAIT); })) {
      return {};
    }
    more = message.more();
    if (!more && sender != nullptr) {
      *sender = {LocalSender(message), zmq_msg_get(message.handle(), ZMQ_SRCFD)};
    }
    frames.push_back(ToFrame(std::move(message)));
  }
  return frames;
}

ZmqSocket::ZmqSocket(Reactor& reactor, MemoryReader& memory, zmq::socket_t socket,
                     zmq::socket_t monitor, std::string ipc_path,
                     std::unique_ptr<Connections> connections)
    : reactor_(reactor),
      memory_(memory),
      ipc_path_(std::move(ipc_path)),
      socket_(std::move(socket)),
      monitor_(std::move(monitor)),
      connections_(std::move(connections)) {}

ZmqSocket::~ZmqSocket() {
  ZmqSocket::Stop();
  // ZeroMQ's own thread would block on a monitor that nobody reads.
  if (monitor_) zmq_socket_monitor(socket_.handle(), nullptr, 0);
  if (!ipc_path_.empty()) unlink(ipc_path_.c_str());
}

void ZmqSocket::Start(SocketEvents events) {
  events_ = std::move(events);
  // Held until `watcher_` is set, which the first event may need.
  const std::lock_guard lock(socket_mutex_);
  watcher_ = reactor_.Add(socket_.get(zmq::sockopt::fd), [this] { OnReady(); }, events_.on_tick);
  if (!monitor_) return;
  const auto on_tick = [this] {
    connections_ != nullptr ? connections_->CheckHandshakes() : RefreshAddress();
  };
  monitor_watcher_ =
      reactor_.Add(monitor_.get(zmq::sockopt::fd), [this] { OnMonitorReady(); }, on_tick);
}

void ZmqSocket::Stop() {
  reactor_.Remove(watcher_);
  reactor_.Remove(monitor_watcher_);
}

void ZmqSocket::SendHolding(Frames frames, const std::shared_ptr<void>& held) {
  const std::lock_guard lock(socket_mutex_);
  for (size_t i = 0; i < frames.size(); ++i) {
    const bool is_last = i + 1 == frames.size();
    zmq::message_t message = ToMessage(std::move(frames[i]), is_last ? held : nullptr);
    const int flags = ZMQ_DONTWAIT | (is_last ? 0 : ZMQ_SNDMORE);
    // This fails only if the peer is gone.
    if (!Retrying([&] { return zmq_msg_send(message.handle(), socket_.handle(), flags); })) break;
  }
  // Any use of the socket may swallow the signal by which its descriptor announces input.
  if (HasInput(socket_)) reactor_.Wake(watcher_);
}

void ZmqSocket::Wake() {
  if (!is_wake_requested_.exchange(true)) reactor_.Wake(watcher_);
}

void ZmqSocket::OnMonitorReady() {
  for (Frames report = Receive(monitor_); !report.empty(); report = Receive(monitor_)) {
    const MonitorEvent event = MonitorEvent::Read(report[0].data());
    if (connections_ == nullptr) {
      OnClientEvent(event.kind);
    } else if (event.kind == ZMQ_EVENT_ACCEPTED) {
      connections_->Add(event.descriptor);
    } else if (event.kind == ZMQ_EVENT_DISCONNECTED) {
      connections_->Remove(event.descriptor);
      if (events_.on_disconnect) events_.on_disconnect(event.descriptor);
    }
  }
}

void ZmqSocket::OnReady() {
  if (is_wake_requested_.exchange(false) && events_.on_wake) events_.on_wake();
  // A busy socket gives way now and then, so that the others and the ticks get their turn.
  constexpr int kBurst = 64;
  for (int i = 0; i < kBurst; ++i) {
    std::unique_lock lock(socket_mutex_);
    Frames frames = Receive(socket_, &sender_);
    lock.unlock();
    if (frames.empty()) return;
    if (events_.on_message) events_.on_message(std::move(frames));
  }
  reactor_.Wake(watcher_);
}

void ZmqSocket::OnClientEvent(uint16_t event) {
  if (event == ZMQ_EVENT_CONNECTED || event == ZMQ_EVENT_CONNECT_RETRIED) {
    // The first retry may follow a broken connection. The second follows a failed attempt.
    const bool is_retry = event == ZMQ_EVENT_CONNECT_RETRIED;
    if (is_retry && is_failing_ && events_.on_unreachable) events_.on_unreachable();
    is_failing_ = is_retry;
  } else if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
    has_connected_ = true;
    unexplained_failures_ = 0;
    if (std::exchange(may_have_lost_messages_, true) && events_.on_reconnect) {
      events_.on_reconnect();
    }
  } else {
    OnHandshakeFailure(event);
  }
}

void ZmqSocket::OnHandshakeFailure(uint16_t event) {
  const char* reason = nullptr;
  const auto* tell = &events_.on_refusal;
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
    reason = "it holds another secret. Give every process the same PARASHARD_SECRET or secret file";
  } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL) {
    reason = "it uses another security mode. Give every process the same PARASHARD_SECURITY";
  } else if (constexpr int kEnough = 4; ++unexplained_failures_ == kEnough) {
    // CURVE tells a client nothing when it has the wrong key for the server, and a server of the
    // other mode may close the connection before its greeting is out.
    reason =
        "it keeps closing the connection, as it holds another secret or uses another security "
        "mode. Give every process the same PARASHARD_SECRET or secret file, and the same "
        "PARASHARD_SECURITY. Behind a proxy, this also happens while the server is not running";
    if (has_connected_) tell = &events_.on_suspected_refusal;
  }
  if (reason != nullptr && *tell) (*tell)(absl::UnauthenticatedError(reason));
}

void ZmqSocket::ConnectByName(std::shared_ptr<NameLookup> name, uint16_t port) {
  name_ = std::move(name);
  target_.port = port;
  RefreshAddress();
  may_have_lost_messages_ = target_.host.empty();
}

void ZmqSocket::RefreshAddress() {
  if (name_ == nullptr || (!is_failing_ && !target_.host.empty())) return;
  const std::optional<std::string> address = name_->Poll();
  if (!address || *address == target_.host) return;
  const auto call = [&](auto function) {
    const std::string target = "tcp://" + target_.ToString();
    return Retrying([&] { return function(socket_.handle(), target.c_str()); });
  };
  const std::lock_guard lock(socket_mutex_);
  if (!target_.host.empty()) call(zmq_disconnect);
  target_.host = *address;
  socket_.set(zmq::sockopt::ipv6, IsIpv6(target_.host));
  if (!target_.host.empty() && !call(zmq_connect)) target_.host.clear();
  may_have_lost_messages_ = true;
  if (HasInput(socket_)) reactor_.Wake(watcher_);
}

}  // namespace parashard
