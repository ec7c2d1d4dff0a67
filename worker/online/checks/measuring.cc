#include "worker/online/checks/measuring.h"

#include <utility>

#include "worker/data/data_checks.h"

namespace parashard {
namespace {

absl::Status Predict(Learner& learner, const Dataset& own, Evaluator& evaluator) {
  return learner.Predict(own, [&](const Batch& batch, std::span<const float> outputs) {
    evaluator.Add(batch, outputs);
  });
}

}  // namespace

absl::StatusOr<Evaluation> EvaluatePartition(TrainerContext& team, Learner& learner, JobData& data,
                                             std::shared_ptr<Portion> first) {
  PS_ASSIGN_OR_RETURN(const auto group_slot, FindGroupSlot(team.job, learner.card()->schema));
  Evaluator evaluator(*learner.card(), group_slot, Meter::kFine);
  for (std::shared_ptr<Portion> portion = std::move(first);;) {
    PS_RETURN_IF_ERROR(Predict(learner, portion->own, evaluator));
    if (std::exchange(portion, nullptr)->is_last) return evaluator.Finish(team);
    PS_ASSIGN_OR_RETURN(portion, data.Next());
  }
}

absl::StatusOr<Evaluation> EvaluateHeldOut(TrainerContext& team, Learner& learner,
                                           std::span<const Dataset* const> slices) {
  // Finer bins would cost more to add up than these few samples do to score.
  constexpr size_t kBins = 1 << 14;
  Evaluator evaluator(*learner.card(), std::nullopt, kBins);
  for (const Dataset* own : slices) PS_RETURN_IF_ERROR(Predict(learner, *own, evaluator));
  return evaluator.Finish(team);
}

void AddHeldOutScores(const Evaluation& held_out, MetricsRecord& record) {
  const Meter& meter = held_out.scores().meter;
  record.Set("holdout_samples", meter.samples());
  record.Set("holdout_loss", meter.MeanLoss());
  record.Set("holdout_auc", meter.Auc());
}

absl::StatusOr<std::vector<Estimate>> FindKnownIds(TrainerContext& team, Learner& learner,
                                                   std::span<const Dataset* const> slices) {
  ColumnProfile profile(learner);
  for (const Dataset* own : slices) profile.Add(*own);
  PS_RETURN_IF_ERROR(profile.Finish(team));
  std::vector<Estimate> known;
  for (const Figures::Column& column : profile.Summarize(kReferenceErrors))
    known.push_back(column[Figures::kKnown]);
  return known;
}

}  // namespace parashard
