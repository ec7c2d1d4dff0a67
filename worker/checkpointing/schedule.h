#pragma once

// When a job has its safepoints, and when it saves without being told a step.

#include <cstdint>

#include "common/clock.h"

namespace parashard {

// How many steps take about a second, if `steps` of those `planned` took `time`. Many trainers get
// up to five seconds, as their barrier costs more.
uint64_t StepsToNextSafepoint(uint64_t planned, uint64_t steps, Seconds time, uint32_t trainers);

// Whether a save is due `since` the last one ended. That one `took` so long, and saves must not
// take over 5% of a job's time. An `interval` of 0 asks for none.
bool IsSaveDue(Seconds interval, Seconds since, Seconds took);

}  // namespace parashard
