#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "dataset/dataset.h"

namespace parashard {

// So many samples in so many steps. If that is no whole number a step, some steps get one more.
struct BatchSize {
  // How many the steps before `step` take.
  uint64_t SamplesBefore(uint64_t step) const;
  // How many steps it takes to use up `count` samples.
  uint64_t StepsFor(uint64_t count) const;

  uint64_t samples = 1;
  uint64_t steps = 1;
};

// One trainer's samples of a pass, in the order of its steps.
struct BatchPlan {
  // Until the samples end. Some steps may have none, if a batch is less than one sample.
  uint64_t steps() const;
  // Counted from `first_step`. Empty once the samples have ended.
  std::span<const SampleRef> OfStep(uint64_t step) const;

  std::shared_ptr<const void> owner;  // Keeps the next two.
  std::span<const Samples> blocks;
  std::span<const SampleRef> order;
  BatchSize batch_size;
  // The pass takes only these steps through `order`.
  uint64_t first_step = 0;
  uint64_t end_step = UINT64_MAX;
};

}  // namespace parashard
