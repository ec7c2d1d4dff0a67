#pragma once

#include <memory>
#include <span>

#include "worker/evaluate/evaluation.h"
#include "worker/online/checks/column_profile.h"
#include "worker/train/learner.h"

// Runs the model on the servers over partitions and held-out samples. All trainers call these
// functions together, and all get the same result.
namespace parashard {

// Takes all of `data`, from `first` on, which Next has given.
absl::StatusOr<Evaluation> EvaluatePartition(TrainerContext& team, Learner& learner, JobData& data,
                                             std::shared_ptr<Portion> first);

absl::StatusOr<Evaluation> EvaluateHeldOut(TrainerContext& team, Learner& learner,
                                           std::span<const Dataset* const> slices);

void AddHeldOutScores(const Evaluation& held_out, MetricsRecord& record);

// For each of Figures::columns, the share of its ids in `slices` that the model knows.
absl::StatusOr<std::vector<Estimate>> FindKnownIds(TrainerContext& team, Learner& learner,
                                                   std::span<const Dataset* const> slices);

}  // namespace parashard
