#include "communicator/transport/link/linked_socket.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "communicator/transport/cork.h"

namespace parashard {
namespace {

// The first frame of a message of the set-up. No envelope is so short.
constexpr std::string_view kSetUpMark = "PSHDLINK";

}  // namespace

void LinkedSocket::UseLinks(size_t shared_bytes) {
  shared_bytes_ = shared_bytes;
  epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
}

template <typename... Arguments, typename Event>
std::function<void(Arguments...)> LinkedSocket::Serialized(Event event) {
  return [this, event = std::move(event)](Arguments... arguments) {
    const std::lock_guard lock(events_mutex_);
    if (!is_stopped_) event(std::forward<Arguments>(arguments)...);
  };
}

void LinkedSocket::Start(SocketEvents events) {
  if (!epoll_.is_open()) return inner_->Start(std::move(events));
  events_ = events;
  events.on_message =
      Serialized<Frames>([this](Frames frames) { OnInnerMessage(std::move(frames)); });
  events.on_tick = Serialized<>([this] {
    // A thread that polls may be busy with something else for long.
    ServeLinks(/*checks_descriptors=*/true);
    OnTick(std::chrono::steady_clock::now());
    if (events_.on_tick) events_.on_tick();
  });
  events.on_reconnect = Serialized<>([this] {
    OnConnect();
    if (events_.on_reconnect) events_.on_reconnect();
  });
  events.on_disconnect = Serialized<int>([this](int connection) {
    RemoveLinks([&](const Peer& peer) { return peer.connection == connection; });
    if (events_.on_disconnect) events_.on_disconnect(connection);
  });
  if (events_.on_wake) events.on_wake = Serialized<>(events_.on_wake);
  // No event runs yet, and the caller may hold a lock that events take.
  OnConnect();
  watcher_ = reactor_.Add(
      epoll_.get(), Serialized<>([this] { ServeLinks(/*checks_descriptors=*/true); }), nullptr);
  inner_->Start(std::move(events));
}

void LinkedSocket::Stop() {
  inner_->Stop();
  if (!epoll_.is_open()) return;
  reactor_.Remove(watcher_);
  const std::lock_guard lock(events_mutex_);
  is_stopped_ = true;
}

std::shared_ptr<LinkedSocket::Peer> LinkedSocket::FindReady(const Buffer& route) const {
  if (!has_links()) return nullptr;
  const std::lock_guard lock(links_mutex_);
  const auto found = by_route_.find(route.view());
  return found != by_route_.end() && found->second->is_ready ? found->second : nullptr;
}

void LinkedSocket::SendHolding(Frames frames, const std::shared_ptr<void>& held) {
  const std::shared_ptr<Peer> peer = FindReady(is_bound_ ? frames[0] : Buffer());
  if (peer != nullptr && peer->link->Enqueue(std::span(frames).subspan(is_bound_ ? 1 : 0), held))
    return Cork::Defer([peer] { peer->link->Flush(); });
  inner_->SendHolding(std::move(frames), held);
}

Buffer LinkedSocket::Allocate(const Buffer& route, size_t bytes) {
  const std::shared_ptr<Peer> peer = FindReady(route);
  return peer != nullptr ? peer->link->Allocate(bytes) : Buffer::Allocate(bytes);
}

void LinkedSocket::Disconnect(int connection) {
  RemoveLinks([&](const Peer& peer) { return peer.connection == connection; });
  inner_->Disconnect(connection);
}

void LinkedSocket::SendSetUp(const Buffer& route, const Buffer& body) const {
  Frames frames = {Buffer::CopyOf(kSetUpMark), body};
  if (is_bound_) frames.insert(frames.begin(), route);
  inner_->Send(std::move(frames));
}

void LinkedSocket::OnInnerMessage(Frames frames) {
  const size_t first = is_bound_ ? 1 : 0;
  if (frames.size() == first + 2 && frames[first].view() == kSetUpMark) {
    OnSetUpMessage(is_bound_ ? frames[0] : Buffer(), frames.back());
  } else if (events_.on_message) {
    events_.on_message(std::move(frames));
  }
}

void LinkedSocket::Watch(int descriptor, uint32_t events) const {
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event);
}

void LinkedSocket::Unwatch(int descriptor) const {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

LinkedSocket::Peer& LinkedSocket::AddLink(std::unique_ptr<Link> link, const Buffer& route,
                                          int connection) {
  RemoveLinks([&](const Peer& peer) { return peer.route.view() == route.view(); });
  const auto peer = std::make_shared<Peer>(std::move(link), route, connection);
  const bool is_in_memory = peer->link->is_in_memory();
  Watch(peer->link->descriptor(), EPOLLIN | (is_in_memory ? 0U : EPOLLOUT));
  const std::lock_guard lock(links_mutex_);
  by_route_.emplace(route.view(), peer);
  by_descriptor_.emplace(peer->link->descriptor(), peer);
  if (is_in_memory) in_memory_.push_back(peer);
  link_count_ = by_route_.size();
  return *peer;
}

void LinkedSocket::RemoveLinks(absl::FunctionRef<bool(const Peer&)> matches) {
  // They are destroyed after the mutex is free, as that releases what their messages hold.
  std::vector<std::shared_ptr<Peer>> removed;
  const std::lock_guard lock(links_mutex_);
  for (const auto& [route, peer] : by_route_) {
    if (matches(*peer)) removed.push_back(peer);
  }
  for (const std::shared_ptr<Peer>& peer : removed) {
    Unwatch(peer->link->descriptor());
    by_route_.erase(std::string(peer->route.view()));
    by_descriptor_.erase(peer->link->descriptor());
    std::erase(in_memory_, peer);
  }
  link_count_ = by_route_.size();
}

void LinkedSocket::ServeLinks(bool checks_descriptors) {
  std::array<epoll_event, 64> ready;
  const int count =
      checks_descriptors ? epoll_wait(epoll_.get(), ready.data(), ready.size(), 0) : 0;
  for (int i = 0; i < count; ++i) {
    const int descriptor = ready[i].data.fd;
    const auto found = by_descriptor_.find(descriptor);
    found != by_descriptor_.end() ? Receive(std::shared_ptr(found->second), /*is_signaled=*/true)
                                  : OnInput(descriptor);
  }
  // A link may be removed meanwhile, and the one that takes its place is then served next time.
  for (size_t i = 0; i < in_memory_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    Receive(std::shared_ptr(in_memory_[i]), /*is_signaled=*/false);
  }
  if (checks_descriptors && !in_memory_.empty()) {
    const std::lock_guard lock(links_mutex_);
    if (pollers_ == 0) UpdateSignals();
  }
}

void LinkedSocket::Receive(const std::shared_ptr<Peer>& peer, bool is_signaled) {
  const bool is_whole = peer->link->Receive(is_signaled, [&](Frames frames) {
    if (!peer->is_ready) OnReady(*peer);
    peer->is_ready = true;
    if (frames.empty() || !events_.on_message) return;
    if (is_bound_) frames.insert(frames.begin(), peer->route);
    sender_ = peer->connection;
    events_.on_message(std::move(frames));
    sender_.reset();
  });
  if (is_whole) return;
  RemoveLinks([&](const Peer& other) { return &other == peer.get(); });
  OnBroken(*peer);
}

void LinkedSocket::BeginPolling() {
  const std::lock_guard lock(links_mutex_);
  if (++pollers_ == 1) UpdateSignals();
}

void LinkedSocket::EndPolling() {
  const std::lock_guard lock(links_mutex_);
  if (--pollers_ == 0) UpdateSignals();
}

void LinkedSocket::UpdateSignals() {
  const bool is_polled = pollers_ > 0;
  bool is_waiting = false;
  for (const auto& peer : in_memory_) is_waiting |= peer->link->RequestSignal(!is_polled);
  if (is_waiting && !is_polled) reactor_.Wake(watcher_);
  const bool mutes = is_polled && by_route_.size() > in_memory_.size();
  if (std::exchange(is_muted_, mutes) != mutes) reactor_.Mute(watcher_, epoll_.get(), mutes);
}

void LinkedSocket::Poll() {
  if (!has_links()) return;
  const std::unique_lock lock(events_mutex_, std::try_to_lock);
  if (lock.owns_lock() && !is_stopped_) ServeLinks(by_route_.size() > in_memory_.size());
}

}  // namespace parashard
