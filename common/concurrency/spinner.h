#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace parashard {

// Adaptive spin-waiting, for a reply that tends to come at once. Waking a core that has gone idle
// can take longer than the work, above all in a virtual machine.
//
// After slow replies, or on a busy core, it backs off exponentially. Not thread-safe.
class Spinner {
 public:
  // Returns when `is_done()`, or sooner: the caller must still wait in the usual way.
  template <typename Predicate>
  void SpinUntil(Predicate is_done, std::chrono::microseconds limit) {
    if (skips_left_ > 0) {
      --skips_left_;
      return;
    }
    const auto end = std::chrono::steady_clock::now() + limit;
    while (!is_done()) {
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() < end) continue;
      skips_left_ = skips_ = std::min(2 * skips_ + 1, kMaxSkips);
      return;
    }
    skips_ /= 2;
  }

 private:
  static constexpr int kMaxSkips = 1023;

  int skips_ = 0;  // After the latest spin that was in vain.
  int skips_left_ = 0;
};

// Spins with a Spinner that this thread keeps for the calling line.
template <typename Predicate>
void SpinUntil(Predicate is_done,
               std::chrono::microseconds limit = std::chrono::microseconds(500)) {
  thread_local Spinner spinner;
  spinner.SpinUntil(is_done, limit);
}

}  // namespace parashard
