#pragma once

// How long a job by epochs trains, and how it avoids overfitting when it has no validation data.
// On small data, a trial on a part of it finds the number of epochs, and the job then trains on all
// of it. On large data, the job holds out a few samples, and keeps its best epoch.
//
// What a job decides at its start is kept in its position, so a resume decides nothing anew.

#include <cstdint>
#include <optional>

#include "proto/model_generated.h"
#include "worker/data/job_data.h"

namespace parashard {

// Collective. Makes the decisions of a new job, once `data` has given its first window. Returns the
// number of samples if a trial is to set `at.epoch_limit`, and otherwise 0.
absl::StatusOr<uint64_t> PlanSchedule(const TrainerContext& context, const ModelCard& card,
                                      const JobData& data, proto::TrainingProgressT& at);

// The most epochs that the job trains.
uint32_t EpochsOf(const JobConfig& job, const proto::TrainingProgressT& at);
// Unset if validation never stops the job.
std::optional<uint32_t> PatienceOf(const JobConfig& job, const proto::TrainingProgressT& at);

}  // namespace parashard
