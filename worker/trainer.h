#pragma once

#include <cstdint>
#include <optional>

#include "common/cancellation.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/runtime.h"
#include "model/meter.h"
#include "worker/job/job.h"
#include "worker/progress.h"

namespace parashard {

// Over all trainers, and with what a resumed job had done before.
struct TrainResult {
  uint64_t samples = 0;        // Of all epochs.
  Seconds time{0};             // Without start-up, loading, saving and testing.
  std::optional<double> loss;  // The last epoch's mean.
  std::optional<Meter> test;
};

// Plays one trainer of a job: loads, trains, saves and tests. A failure here ends the job for
// all its processes, and a failure anywhere ends this; the error names where it began.
// `view` gets the progress on trainer 0, whose `resume` decides for all.
absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role, const Job& job,
                                       bool resume, Cancellation& cancellation,
                                       const ProgressView& view);

}  // namespace parashard
