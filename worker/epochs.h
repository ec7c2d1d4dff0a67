#pragma once

#include "worker/learner.h"
#include "worker/progress.h"
#include "worker/train_result.h"

namespace parashard {

// Plays one trainer of a job that goes over a fixed set of files. `view` is used on trainer 0.
absl::StatusOr<TrainResult> TrainEpochs(Team& team, Learner& learner, bool resume,
                                        const ProgressView& view);

}  // namespace parashard
