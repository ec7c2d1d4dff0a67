#include "worker/checkpointing/safepoints.h"

#include <algorithm>

#include "worker/checkpointing/schedule.h"
#include "worker/context/gather.h"

namespace parashard {
namespace {

// Until the pace is known.
constexpr uint64_t kFirstStepsApart = 8;

// Trainer 0's counts, but any trainer may stop the job.
struct Vote {
  uint64_t steps_apart;
  bool is_save_due;
  bool is_terminated;
};

}  // namespace

Safepoints::Safepoints(TrainerContext& team, const std::optional<JobSaver>& saver)
    : team_(team),
      saver_(saver),
      steps_apart_(team.job.checkpoint.dir.empty() ? UINT64_MAX : kFirstStepsApart) {}

absl::StatusOr<Pause> Safepoints::Run(const BatchPlan& samples, TakeSteps take) {
  const Clock& clock = team_.runtime.clock;
  for (BatchPlan part = samples;; part.first_step = part.end_step) {
    const uint64_t left = samples.end_step - std::min(part.first_step, samples.end_step);
    const uint64_t steps = std::min(left, steps_apart_);
    part.end_step = part.first_step + steps;
    const Seconds start = clock.Now();
    PS_RETURN_IF_ERROR(take(part));
    if (team_.job.checkpoint.dir.empty()) return Pause{part.end_step};

    team_.times.Begin(Activity::kWaiting);
    const Vote own{
        StepsToNextSafepoint(steps_apart_, steps, clock.Now() - start, team_.role().trainer_count),
        steps > 0 && saver_ && saver_->is_due(), team_.termination.is_requested()};
    PS_ASSIGN_OR_RETURN(const std::vector<Vote> votes,
                        GatherFigures(team_.membership, "plan the next steps", own));
    steps_apart_ = votes[0].steps_apart;
    const Pause pause{part.end_step, votes[0].is_save_due,
                      std::ranges::any_of(votes, &Vote::is_terminated)};
    if (steps == left || pause.is_save_due || pause.is_terminated) return pause;
  }
}

}  // namespace parashard
