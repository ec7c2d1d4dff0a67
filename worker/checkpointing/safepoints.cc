#include "worker/checkpointing/safepoints.h"

#include <algorithm>

#include "worker/checkpointing/schedule.h"
#include "worker/context/gather.h"

namespace parashard {

absl::StatusOr<Pause> Safepoints::Vote(uint64_t next_step, uint64_t steps, Seconds time) {
  // Trainer 0 decides the interval and the saves, but any trainer may stop the job.
  struct Ballot {
    uint64_t interval;
    bool is_save_due, is_terminated;
  };
  context_.times.Begin(Activity::kWaiting);
  const Ballot own{StepsToNextSafepoint(interval_, steps, time, context_.role().trainer_count),
                   steps > 0 && saver_ && saver_->is_due(), context_.termination.is_requested()};
  PS_ASSIGN_OR_RETURN(const auto all, GatherOne(context_.membership, "plan the next steps", own));
  interval_ = all[0].interval;
  return Pause{next_step, all[0].is_save_due, std::ranges::any_of(all, &Ballot::is_terminated)};
}

}  // namespace parashard
