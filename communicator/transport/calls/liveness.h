#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "common/clock.h"

namespace parashard {

// A heartbeat failure detector: a client is alive until it has been silent for the peer time-out.
// Time for which this process was suspended does not count. Thread-safe.
class Liveness {
 public:
  Liveness(const Clock& clock, Seconds peer_timeout)
      : timeout_(peer_timeout), time_(clock, peer_timeout / 4) {}

  void MarkAlive(uint64_t client) {
    const std::lock_guard lock(mutex_);
    last_heard_[client] = time_.now();
  }

  // Advances the time, and forgets the clients that have been silent for the time-out.
  void Tick() {
    const std::lock_guard lock(mutex_);
    time_.Tick();
    std::erase_if(last_heard_,
                  [&](const auto& entry) { return time_.now() - entry.second >= timeout_; });
  }

  bool IsAlive(uint64_t client) const {
    const std::lock_guard lock(mutex_);
    return last_heard_.contains(client);
  }

  bool IsAnyAlive() const {
    const std::lock_guard lock(mutex_);
    return !last_heard_.empty();
  }

  // Returns nothing unless the client is alive.
  std::optional<Seconds> LastHeard(uint64_t client) const {
    const std::lock_guard lock(mutex_);
    const auto found = last_heard_.find(client);
    return found == last_heard_.end() ? std::nullopt : std::optional(found->second);
  }

  // The time for which this server has been running, not suspended.
  Seconds now() const {
    const std::lock_guard lock(mutex_);
    return time_.now();
  }

 private:
  const Seconds timeout_;
  mutable std::mutex mutex_;
  AwakeTime time_;
  std::unordered_map<uint64_t, Seconds> last_heard_;
};

}  // namespace parashard
