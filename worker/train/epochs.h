#pragma once

#include "worker/report/progress.h"
#include "worker/train/job_model.h"
#include "worker/train/train_result.h"

namespace parashard {

// Runs one trainer of a job that trains on a fixed set of files for some epochs. Only trainer 0
// calls `view`.
absl::StatusOr<TrainResult> TrainEpochs(TrainerContext& context, JobModel& model, bool resume,
                                        const ProgressView& view);

}  // namespace parashard
