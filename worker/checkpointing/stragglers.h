#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/clock.h"

namespace parashard {

// Straggler detection for trainers that step together, and so all wait for the slowest. It adds up
// the time that dividing the work by their speeds would have saved. Not thread-safe.
class Stragglers {
 public:
  // What one trainer did between two safepoints.
  struct Work {
    uint64_t samples = 0;
    Seconds busy{0};  // Without its waits for the servers and the other trainers.
    Seconds time{0};
  };

  // The work is now divided in the proportions of `shares`, by rank.
  explicit Stragglers(std::vector<double> shares) : shares_(std::move(shares)) {}

  // An interval with no notable straggler clears the record, so a hiccup never adds up.
  void Add(std::span<const Work> all);

  Seconds lost() const { return lost_; }
  // By rank, as multiples of their mean. Only once some time has been lost.
  std::vector<double> speeds() const;

 private:
  const std::vector<double> shares_;
  std::vector<Work> totals_;
  Seconds lost_{0};
};

}  // namespace parashard
