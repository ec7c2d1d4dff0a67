#pragma once

#include "common/concurrency/cancellation.h"
#include "common/os/termination.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/runtime.h"
#include "worker/config/job_config.h"
#include "worker/report/progress.h"
#include "worker/train/train_result.h"

namespace parashard {

// Runs one trainer of a job: loads the data, trains, saves and tests. A failure here ends all of
// the job's processes, and a failure in any of them ends this call. The error names the process in
// which it began.
//
// Only trainer 0 calls `view`, and its `resume` decides for all trainers.
absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role,
                                       const JobConfig& job, bool resume,
                                       Cancellation& cancellation, Termination& termination,
                                       const ProgressView& view);

}  // namespace parashard
