#pragma once

#include "worker/learner.h"
#include "worker/train_result.h"

namespace parashard {

// Plays one trainer of a job that checks each partition as it arrives, trains on it, and publishes
// the model if that passes too. It ends after online.last_day, or too many refusals in a row.
absl::StatusOr<TrainResult> TrainOnline(Team& team, Learner& learner, bool resume);

}  // namespace parashard
