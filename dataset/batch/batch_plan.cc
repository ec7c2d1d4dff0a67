#include "dataset/batch/batch_plan.h"

#include <algorithm>

namespace parashard {

uint64_t BatchSize::SamplesBefore(uint64_t step) const {
  return static_cast<__uint128_t>(step) * samples / steps;
}

uint64_t BatchSize::StepsFor(uint64_t count) const {
  return count == 0 ? 0 : (static_cast<__uint128_t>(count) * steps + samples - 1) / samples;
}

uint64_t BatchPlan::steps() const {
  const uint64_t all =
      step_starts.empty() ? batch_size.StepsFor(order.size()) : step_starts.size() - 1;
  return std::max(first_step, std::min(end_step, all)) - first_step;
}

std::span<const SampleRef> BatchPlan::OfStep(uint64_t step) const {
  if (step >= steps()) return {};
  const auto start_of = [&](uint64_t number) {
    return step_starts.empty() ? batch_size.SamplesBefore(number) : step_starts[number];
  };
  return order.first(std::min<uint64_t>(order.size(), start_of(first_step + step + 1)))
      .subspan(start_of(first_step + step));
}

}  // namespace parashard
