#pragma once

#include "worker/train/job_model.h"
#include "worker/train/train_result.h"

namespace parashard {

// Runs one trainer of the daily loop (online training). For each partition, it waits for the files,
// checks them for drift, trains on them, and publishes the model if that passes the quality gate.
// It ends after online.last_day, or after too many refusals in a row.
absl::StatusOr<TrainResult> TrainOnline(TrainerContext& context, JobModel& model, bool resume);

}  // namespace parashard
