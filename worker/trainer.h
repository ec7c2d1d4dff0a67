#pragma once

#include "common/concurrency/cancellation.h"
#include "common/os/termination.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/runtime.h"
#include "worker/config/job_config.h"
#include "worker/report/progress.h"
#include "worker/train/train_result.h"

namespace parashard {

// Plays one trainer of a job: loads, trains, saves and tests. A failure here ends the job for
// all its processes, and a failure anywhere ends this; the error names where it began.
// `view` gets the progress on trainer 0, whose `resume` decides for all.
absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role,
                                       const JobConfig& job, bool resume,
                                       Cancellation& cancellation, Termination& termination,
                                       const ProgressView& view);

}  // namespace parashard
