#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/os/descriptor.h"
#include "common/status.h"

namespace parashard {

// The network thread: an epoll event loop with a periodic tick. Callbacks run on that thread, one
// at a time. Thread-safe.
class Reactor {
 public:
  using Id = uint64_t;

  static absl::StatusOr<std::unique_ptr<Reactor>> Start();
  ~Reactor();

  // Calls `on_ready` once soon, then whenever `descriptor` is readable; and `on_tick`
  // about every 20 ms.
  Id Add(int descriptor, std::function<void()> on_ready, std::function<void()> on_tick);

  // Calls `on_ready` soon, whatever its descriptor says.
  void Wake(Id id);

  // While it is muted, the descriptor causes no call.
  void Mute(Id id, int descriptor, bool is_muted) const;

  // Waits for a callback that is running. Must not be called from the watcher's own.
  void Remove(Id id);

 private:
  struct Watcher {
    int descriptor;
    std::function<void()> on_ready;
    std::function<void()> on_tick;
    std::mutex running;
    bool removed = false;
  };

  Reactor(Descriptor epoll, Descriptor wake);
  void Run();
  void Call(Id id, std::function<void()> Watcher::* callback);

  const Descriptor epoll_;
  const Descriptor wake_;
  std::mutex mutex_;
  std::map<Id, std::shared_ptr<Watcher>> watchers_;
  std::vector<Id> woken_;
  Id next_id_ = 1;
  std::atomic<bool> stopping_{false};
  std::jthread thread_;
};

}  // namespace parashard
