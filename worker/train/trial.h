#pragma once

#include <cstdint>

#include "worker/train/job_model.h"

namespace parashard {

// Collective. Trains the model, which must be as it was set up, on most of `data`, scores it on the
// rest after each epoch, and then resets it. It saves nothing. `data` has `samples` in all.
//
// Returns the position's `epoch_limit`. That is the best epoch if the job would clearly be worse
// with the epochs that it asks for, or by default with one. Otherwise it is 0, or by default 1.
absl::StatusOr<uint32_t> RunTrial(TrainerContext& context, JobModel& model, const JobData& data,
                                  uint64_t samples, proto::TrainingProgressT at);

}  // namespace parashard
