#pragma once

#include <functional>
#include <optional>

#include "common/concurrency/cancellation.h"
#include "common/os/termination.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/runtime.h"
#include "worker/config/job_config.h"
#include "worker/report/progress.h"
#include "worker/train/train_result.h"

namespace parashard {

struct TrainerOptions {
  Cancellation& cancellation;
  Termination& termination;
  // Trainer 0's value decides for all.
  bool resume = false;
  // Whether a launcher runs the job again when it fails for a lost process.
  bool has_launcher = false;
  ProgressView view;  // Only trainer 0 calls it.
  // Called if the trainer is refused, or stops for SIGTERM, while its job goes on.
  std::function<void()> on_left;
};

// Runs one trainer of a job: loads the data, trains, saves and tests. A failure here ends all of
// the job's processes, and a failure in any of them ends this call. The error names the process in
// which it began.
//
// An elastic job instead regroups when a trainer is lost or added, and its trainers may then have
// other ranks. Whichever is trainer 0 at the end gets the result.
absl::StatusOr<std::optional<TrainResult>> RunTrainer(const Runtime& runtime, const Role& role,
                                                      const JobConfig& job,
                                                      const TrainerOptions& options);

}  // namespace parashard
