#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "dataset/dataset.h"

namespace parashard {

// A batch size as the fraction `samples` / `steps`. Some steps get one sample more than others.
struct BatchSize {
  // The samples that the steps before `step` take.
  uint64_t SamplesBefore(uint64_t step) const;
  // How many steps it takes to use up `count` samples.
  uint64_t StepsFor(uint64_t count) const;

  uint64_t samples = 1;
  uint64_t steps = 1;
};

// One trainer's samples for an epoch or a part of one, divided into the batches of its steps.
struct BatchPlan {
  // The steps until the samples end. If the batch size is under 1, some of them have no sample.
  uint64_t steps() const;
  // Counted from `first_step`. Empty once the samples have ended.
  std::span<const SampleRef> OfStep(uint64_t step) const;

  std::shared_ptr<const void> owner;  // Keeps `blocks` and `order` alive.
  std::span<const Samples> blocks;
  std::span<const SampleRef> order;
  BatchSize batch_size;
  // The plan covers only this range of the steps through `order`.
  uint64_t first_step = 0;
  uint64_t end_step = UINT64_MAX;
  // If this is not empty, it replaces `batch_size`: where each step begins in `order`, and then
  // where the last ends.
  std::span<const uint64_t> step_starts;
};

}  // namespace parashard
