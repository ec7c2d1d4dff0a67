#pragma once

#include <cstdint>
#include <optional>

#include "worker/checkpointing/job_saver.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Where the step loop has returned, and why. With neither reason, its plan has ended.
struct Pause {
  uint64_t step;  // The next step to take.
  bool is_save_due = false;
  bool is_terminated = false;  // Some trainer has received SIGTERM.
};

// Safepoints are the steps, about a second apart, at which all trainers meet at a barrier and
// decide whether to pause for a save. Only there is the position the same on all of them.
class Safepoints {
 public:
  // `saver` says when a save is due. Only trainer 0 has one, and it may be created later.
  Safepoints(TrainerContext& context, const std::optional<JobSaver>& saver)
      : context_(context), saver_(saver) {}

  // The number of steps until the next safepoint. It is the same on all trainers.
  uint64_t interval() const { return interval_; }

  // The collective call at a safepoint. The `steps` before `next_step` took this trainer `time`.
  absl::StatusOr<Pause> Vote(uint64_t next_step, uint64_t steps, Seconds time);

 private:
  TrainerContext& context_;
  const std::optional<JobSaver>& saver_;
  uint64_t interval_ = 8;  // Until the speed is known.
};

}  // namespace parashard
