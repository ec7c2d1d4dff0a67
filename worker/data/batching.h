#pragma once

// How a job's samples are split into steps.

#include <cstdint>

#include "dataset/batch/batch_plan.h"
#include "model/spec.h"

namespace parashard {

// Chooses the global batch size (the samples of one step, over all trainers) for a job with no
// train.batch_size. `samples` counts what has been read of an epoch or a partition, and `are_all`
// says whether the model will see no others.
uint64_t FitStepSize(uint64_t samples, bool are_all, uint32_t trainers, ModelType model);

// How many samples this trainer, the trainer with the most, and all trainers hold.
struct Shares {
  uint64_t own;
  uint64_t largest;
  uint64_t total;
};

// One trainer's batch size, and the number of steps. Every trainer spreads its samples over all the
// steps, so each step draws on all shares in proportion to their sizes.
struct Batching {
  // Steps of equal size, with at most about `step_size` samples of all trainers.
  static Batching OfStepSize(const Shares& shares, uint64_t step_size);
  // The largest share gets batches of `batch_size`, and so does any share within one batch of it.
  static Batching OfBatchSize(const Shares& shares, uint32_t batch_size);

  BatchSize own;
  uint64_t steps;
};

}  // namespace parashard
