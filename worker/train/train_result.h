#pragma once

#include <cstdint>
#include <optional>

#include "worker/evaluate/scores.h"

namespace parashard {

// The model that a job has kept.
struct ValidationResult {
  uint32_t epoch = 0;
  Scores scores;
};

// The totals of a job, over all trainers and including the runs before a resume.
struct TrainResult {
  uint64_t samples = 0;        // Of all epochs or partitions.
  Seconds time{0};             // Without start-up, the first load, the last save and testing.
  std::optional<double> loss;  // The mean of the last epoch or partition.
  std::optional<ValidationResult> validation;
  std::optional<Scores> test;
};

}  // namespace parashard
