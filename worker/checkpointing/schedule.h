#pragma once

// How far apart a job's safepoints and timed saves are.

#include <cstdint>

#include "common/clock.h"

namespace parashard {

// Returns how many steps take about a second, given that `steps` of the `planned` steps took
// `time`. A job with many trainers gets up to five seconds, because its barrier costs more.
uint64_t StepsToNextSafepoint(uint64_t planned, uint64_t steps, Seconds time, uint32_t trainers);

// Whether a save is due, `since` after the last one ended. The last one `took` so long, and saves
// must not take over 5% of a job's time. An `interval` of 0 turns timed saves off.
bool IsSaveDue(Seconds interval, Seconds since, Seconds took);

}  // namespace parashard
