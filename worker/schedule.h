#pragma once

// When the trainers of a job meet, and when they save without being told a step.

#include <cstdint>

#include "common/clock.h"

namespace parashard {

// How many steps the trainers should take to meet again in about a second, if `steps` took `time`
// and they had planned for `planned`. Many trainers meet less often, as a meeting costs them more.
uint64_t StepsToNextMeeting(uint64_t planned, uint64_t steps, Seconds time, uint32_t trainers);

// Whether a save is due `since` the last one ended. That one `took` so long, and saves must not
// take over 5% of a job's time. An `interval` of 0 asks for none.
bool IsSaveDue(Seconds interval, Seconds since, Seconds took);

}  // namespace parashard
