#include "communicator/transport/reactor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>
#include <utility>

namespace parashard {
namespace {

constexpr Reactor::Id kWakeId = 0;
constexpr std::chrono::milliseconds kTick(20);

void Watch(const Descriptor& epoll, int descriptor, Reactor::Id id) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id}};
  epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reactor>> Reactor::Start() {
  Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  Descriptor wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!epoll.is_open() || !wake.is_open()) return SystemError("cannot start the network thread");
  Watch(epoll, wake.get(), kWakeId);
  return std::unique_ptr<Reactor>(new Reactor(std::move(epoll), std::move(wake)));
}

Reactor::Reactor(Descriptor epoll, Descriptor wake)
    : epoll_(std::move(epoll)), wake_(std::move(wake)), thread_([this] { Run(); }) {}

Reactor::~Reactor() {
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
}

Reactor::Id Reactor::Add(int descriptor, std::function<void()> on_ready,
                         std::function<void()> on_tick) {
  std::unique_lock lock(mutex_);
  const Id id = next_id_++;
  watchers_[id] = std::make_shared<Watcher>(descriptor, std::move(on_ready), std::move(on_tick));
  lock.unlock();
  Watch(epoll_, descriptor, id);
  Wake(id);
  return id;
}

void Reactor::Wake(Id id) {
  const std::lock_guard lock(mutex_);
  if (woken_.empty()) eventfd_write(wake_.get(), 1);
  woken_.push_back(id);
}

void Reactor::Mute(Id id, int descriptor, bool is_muted) const {
  epoll_event event{.events = is_muted ? 0U : EPOLLIN, .data = {.u64 = id}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void Reactor::Remove(Id id) {
  std::unique_lock lock(mutex_);
  auto entry = watchers_.extract(id);
  lock.unlock();
  if (entry.empty()) return;
  Watcher& watcher = *entry.mapped();
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, watcher.descriptor, nullptr);
  const std::lock_guard running(watcher.running);
  watcher.removed = true;
}

void Reactor::Call(Id id, std::function<void()> Watcher::* callback) {
  std::unique_lock lock(mutex_);
  const auto found = watchers_.find(id);
  if (found == watchers_.end()) return;
  const std::shared_ptr<Watcher> watcher = found->second;
  lock.unlock();
  const std::lock_guard running(watcher->running);
  if (!watcher->removed && (*watcher).*callback) ((*watcher).*callback)();
}

void Reactor::Run() {
  std::array<epoll_event, 64> events;
  std::vector<Id> due;
  auto next_tick = std::chrono::steady_clock::now();
  while (!stopping_) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), kTick.count());
    due.clear();
    for (int i = 0; i < count; ++i) {
      const Id id = events[i].data.u64;
      if (id != kWakeId) {
        due.push_back(id);
        continue;
      }
      const std::lock_guard lock(mutex_);
      eventfd_t ignored = 0;
      eventfd_read(wake_.get(), &ignored);
      due.insert(due.end(), woken_.begin(), woken_.end());
      woken_.clear();
    }
    for (const Id id : due) Call(id, &Watcher::on_ready);

    const auto now = std::chrono::steady_clock::now();
    if (now < next_tick) continue;
    next_tick = now + kTick;
    due.clear();
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [id, watcher] : watchers_) due.push_back(id);
    }
    for (const Id id : due) Call(id, &Watcher::on_tick);
  }
}

}  // namespace parashard
