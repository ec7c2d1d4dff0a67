#pragma once

#include <memory>
#include <span>

#include "worker/evaluate/evaluation.h"
#include "worker/online/checks/column_profile.h"
#include "worker/train/job_model.h"

// Evaluates the model that is on the servers, on partitions and on held-out samples. The calls that
// take a context are collective, and all trainers get the same result.
namespace parashard {

// Scores `first`, which `data.Next()` has returned, and all later windows.
absl::StatusOr<Evaluation> EvaluatePartition(TrainerContext& context, JobModel& model,
                                             JobData& data, std::shared_ptr<DataWindow> first);

absl::StatusOr<Evaluation> EvaluateHeldOut(TrainerContext& context, JobModel& model,
                                           std::span<const Dataset* const> slices);

void AddHeldOutScores(const Evaluation& held_out, MetricsRecord& record);

// For each of PartitionStats::columns, the share of its ids in `slices` that the model knows.
absl::StatusOr<std::vector<Estimate>> FindKnownIds(TrainerContext& context, JobModel& model,
                                                   std::span<const Dataset* const> slices);

}  // namespace parashard
