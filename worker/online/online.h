#pragma once

#include "worker/learner.h"
#include "worker/train_result.h"

namespace parashard {

// Plays one trainer of a job that scores, trains on and publishes each partition as it arrives. It
// ends only after online.last_day.
absl::StatusOr<TrainResult> TrainOnline(Team& team, Learner& learner, bool resume);

}  // namespace parashard
