#include "worker/checkpointing/safepoints.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "worker/checkpointing/schedule.h"
#include "worker/context/gather.h"

namespace parashard {

absl::StatusOr<Pause> Safepoints::Vote(uint64_t next_step, uint64_t steps,
                                       const Stragglers::Work& work) {
  // Trainer 0 decides the interval, the saves and when to regroup, but any trainer may stop the
  // job.
  struct Ballot {
    uint64_t interval;
    Stragglers::Work work;
    Seconds patience;
    bool is_save_due, admits_newcomers, is_terminated;
  };
  context_.times.Begin(Activity::kWaiting);
  const Ballot own{StepsToNextSafepoint(interval_, steps, work.time, context_.role().trainer_count),
                   work,
                   regroups_.for_stragglers,
                   steps > 0 && saver_ && saver_->is_due(),
                   regroups_.for_newcomers && context_.membership.has_newcomers(),
                   context_.termination.is_requested()};
  PS_ASSIGN_OR_RETURN(const auto all, GatherOne(context_.membership, "plan the next steps", own));
  interval_ = all[0].interval;

  std::vector<Stragglers::Work> works(all.size());
  std::ranges::transform(all, works.begin(), &Ballot::work);
  stragglers_.Add(works);
  const bool rebalances = stragglers_.lost() >= all[0].patience;
  if (rebalances) {
    const std::vector<double> speeds = stragglers_.speeds();
    context_.handover.speed = speeds[context_.role().rank];
    ++context_.handover.rebalances;
    if (context_.is_trainer_0()) {
      context_.runtime.log(absl::StrFormat(
          "dividing the work by the trainers' speeds: the slowest has %.0f%% of the mean",
          100 * std::ranges::min(speeds)));
    }
  }
  return Pause{next_step, all[0].is_save_due, std::ranges::any_of(all, &Ballot::is_terminated),
               rebalances || all[0].admits_newcomers};
}

}  // namespace parashard
