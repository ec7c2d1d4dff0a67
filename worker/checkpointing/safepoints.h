#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "dataset/batch/batch_plan.h"
#include "worker/checkpointing/job_saver.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Where training has paused, and why. With neither reason, the samples have ended.
struct Pause {
  uint64_t step;  // The next one.
  bool is_save_due = false;
  bool is_terminated = false;  // Some trainer has got SIGTERM.
};

// The steps, about a second apart, at which all trainers agree whether to pause for a save. A job
// that saves nothing has none.
class Safepoints {
 public:
  // Takes the steps of `part`.
  using TakeSteps = absl::FunctionRef<absl::Status(const BatchPlan& part)>;

  // `saver` says when a save is due. Only trainer 0 has one, and it may be made later.
  Safepoints(TrainerContext& team, const std::optional<JobSaver>& saver);

  // Calls `take` for one part of `samples` after another, until they end or the trainers pause. All
  // trainers call this together, with the same steps, and get the same result.
  absl::StatusOr<Pause> Run(const BatchPlan& samples, TakeSteps take);

 private:
  TrainerContext& team_;
  const std::optional<JobSaver>& saver_;
  uint64_t steps_apart_;
};

}  // namespace parashard
