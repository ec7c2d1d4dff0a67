#pragma once

#include <chrono>

namespace parashard {

using Seconds = std::chrono::duration<double>;

// Monotonic time, replaceable in tests. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // The time since some fixed moment.
  virtual Seconds Now() const = 0;
};

class SteadyClock final : public Clock {
 public:
  Seconds Now() const override { return std::chrono::steady_clock::now().time_since_epoch(); }
};

// Counts only the time during which its owner was running: a long gap between ticks means
// that this process was suspended, and its peers are not to blame for that silence.
// Not thread-safe.
class AwakeTime {
 public:
  AwakeTime(const Clock& clock, Seconds longest_gap)
      : clock_(clock), longest_gap_(longest_gap), last_tick_(clock.Now()) {}

  void Tick() {
    const Seconds now = clock_.Now();
    awake_ += now - last_tick_ < longest_gap_ ? now - last_tick_ : longest_gap_;
    last_tick_ = now;
  }

  // The time awake as of the last tick.
  Seconds now() const { return awake_; }

 private:
  const Clock& clock_;
  Seconds longest_gap_;
  Seconds last_tick_;
  Seconds awake_{0};
};

}  // namespace parashard
