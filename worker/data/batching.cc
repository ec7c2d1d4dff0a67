#include "worker/data/batching.h"

#include <algorithm>

namespace parashard {

// The default learning rates suit steps of kUsual samples. Larger steps are faster with several
// trainers, and as good if there are still enough of them.
uint64_t FitStepSize(uint64_t samples, bool are_all, uint32_t trainers, ModelType model) {
  constexpr uint64_t kUsual = 256;
  constexpr uint64_t kSmallest = 8;
  constexpr uint64_t kFewestSteps = 32;
  constexpr uint64_t kFewestLargeSteps = 2000;
  if (are_all && samples < kUsual * kFewestSteps)
    return std::max(kSmallest, samples / kFewestSteps);
  // A linear model's usual step is less work than its round trip, even on one trainer.
  const uint32_t growth = std::max(trainers, model == ModelType::kLr ? 4U : 1U);
  return std::clamp(samples / kFewestLargeSteps, kUsual, kUsual * growth);
}

Batching Batching::OfStepSize(const Shares& shares, uint64_t step_size) {
  // No step may be empty on all trainers.
  const uint64_t steps = std::min(BatchSize{step_size}.StepsFor(shares.total), shares.largest);
  return {{shares.own, std::max<uint64_t>(steps, 1)}, steps};
}

Batching Batching::OfBatchSize(const Shares& shares, uint32_t batch_size) {
  const BatchSize full{batch_size};
  const uint64_t steps = full.StepsFor(shares.largest);
  if (shares.largest - shares.own < batch_size) return {full, steps};
  return {{shares.own * batch_size, shares.largest}, steps};
}

}  // namespace parashard
