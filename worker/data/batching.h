#pragma once

// How a job's samples are cut into steps.

#include <cstdint>

#include "dataset/batch/batch_plan.h"

namespace parashard {

// The batch of a job of format 1 that names none.
inline constexpr uint32_t kFormat1BatchSize = 256;

// The samples of one step, over all trainers, if the job names no batch size. `samples` are those
// that are known of an epoch or a partition, and `are_all` says whether the model will see no
// others.
uint64_t FitStepSize(uint64_t samples, bool are_all, uint32_t trainers);

// The samples that the trainers hold, and this one's part of them.
struct Shares {
  uint64_t own;
  uint64_t largest;
  uint64_t total;
};

// Every trainer spreads its samples over all the steps, so each step draws on all shares alike,
// whatever their sizes.
struct Batching {
  // Steps of equal size, with at most about `step_size` samples of all trainers.
  static Batching OfStepSize(const Shares& shares, uint64_t step_size);
  // The largest share gets batches of `batch_size`, as does any that is within one batch of it.
  static Batching OfBatchSize(const Shares& shares, uint32_t batch_size);

  BatchSize own;
  uint64_t steps;
};

}  // namespace parashard
