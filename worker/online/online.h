#pragma once

#include "worker/train/learner.h"
#include "worker/train/train_result.h"

namespace parashard {

// Plays one trainer of a job that checks each partition as it arrives, trains on it, and publishes
// the model if that passes too. It ends after online.last_day, or too many refusals in a row.
absl::StatusOr<TrainResult> TrainOnline(TrainerContext& team, Learner& learner, bool resume);

}  // namespace parashard
