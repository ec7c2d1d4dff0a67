#pragma once

#include <cstdint>
#include <optional>

#include "worker/checkpointing/job_saver.h"
#include "worker/checkpointing/stragglers.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Where the step loop has returned, and why. With no reason, its plan has ended.
struct Pause {
  bool has_reason() const { return is_save_due || is_terminated || is_regroup_due; }

  uint64_t step;  // The next step to take.
  bool is_save_due = false;
  bool is_terminated = false;   // Some trainer has received SIGTERM.
  bool is_regroup_due = false;  // A trainer waits to join, or the work is divided badly.
};

// Safepoints are the steps, about a second apart, at which all trainers meet at a barrier and
// decide whether to pause, for a save or to regroup. Only there is the position the same on all of
// them.
class Safepoints {
 public:
  // When an elastic job is to regroup.
  struct Regroups {
    bool for_newcomers = false;
    // Once stragglers have cost this much time.
    Seconds for_stragglers = Seconds::max();
  };

  // `saver` says when a save is due. Only trainer 0 has one, and it may be created later.
  Safepoints(TrainerContext& context, const std::optional<JobSaver>& saver)
      : context_(context), saver_(saver), stragglers_(context.takeover.speeds) {}

  // Trainer 0's setting decides.
  void set_regroups(Regroups regroups) { regroups_ = regroups; }

  // The number of steps until the next safepoint. It is the same on all trainers.
  uint64_t interval() const { return interval_; }

  // The collective call at a safepoint. `work` is this trainer's in the `steps` before `next_step`.
  absl::StatusOr<Pause> Vote(uint64_t next_step, uint64_t steps, const Stragglers::Work& work);

 private:
  TrainerContext& context_;
  const std::optional<JobSaver>& saver_;
  Stragglers stragglers_;
  Regroups regroups_;
  uint64_t interval_ = 8;  // Until the speed is known.
};

}  // namespace parashard
