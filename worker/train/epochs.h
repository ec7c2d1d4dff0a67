#pragma once

#include "worker/report/progress.h"
#include "worker/train/learner.h"
#include "worker/train/train_result.h"

namespace parashard {

// Plays one trainer of a job that goes over a fixed set of files. `view` is used on trainer 0.
absl::StatusOr<TrainResult> TrainEpochs(TrainerContext& team, Learner& learner, bool resume,
                                        const ProgressView& view);

}  // namespace parashard
