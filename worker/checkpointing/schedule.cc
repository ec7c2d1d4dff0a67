#include "worker/checkpointing/schedule.h"

#include <algorithm>

namespace parashard {

uint64_t StepsToNextSafepoint(uint64_t planned, uint64_t steps, Seconds time, uint32_t trainers) {
  // A few steps say little of the pace.
  constexpr double kMostGrowth = 8;
  if (steps == 0) return planned;
  const Seconds interval(std::clamp(trainers / 100.0, 1.0, 5.0));
  const double fitting = steps * (interval / std::max(time, Seconds(1e-6)));
  return std::clamp(fitting, 1.0, kMostGrowth * planned);
}

bool IsSaveDue(Seconds interval, Seconds since, Seconds took) {
  return interval > Seconds(0) && since >= std::max(interval, 20 * took);
}

}  // namespace parashard
