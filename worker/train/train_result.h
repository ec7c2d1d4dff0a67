#pragma once

#include <cstdint>
#include <optional>

#include "worker/evaluate/scores.h"

namespace parashard {

// Over all trainers, and with what a resumed job had done before.
struct TrainResult {
  uint64_t samples = 0;        // Of all epochs or passes.
  Seconds time{0};             // Without start-up, the first load, the last save and testing.
  std::optional<double> loss;  // The last one's mean.
  std::optional<Scores> test;
};

}  // namespace parashard
