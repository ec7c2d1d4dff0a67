#include "worker/online/checks/measuring.h"

#include <functional>
#include <utility>

namespace parashard {

absl::StatusOr<Evaluation> EvaluatePartition(TrainerContext& context, JobModel& model,
                                             JobData& data, std::shared_ptr<DataWindow> first) {
  Evaluator evaluator(*model.card(), model.group_slot(), Meter::kFine);
  PS_RETURN_IF_ERROR(
      model.PredictAll(data, std::move(first), std::bind_front(&Evaluator::Add, &evaluator)));
  return evaluator.Finish(context);
}

absl::StatusOr<Evaluation> EvaluateHeldOut(TrainerContext& context, JobModel& model,
                                           std::span<const Dataset* const> slices) {
  // Finer bins would cost more to add up than these few samples do to score.
  constexpr size_t kBins = 1 << 14;
  Evaluator evaluator(*model.card(), std::nullopt, kBins);
  for (const Dataset* own : slices)
    PS_RETURN_IF_ERROR(model.Predict(*own, std::bind_front(&Evaluator::Add, &evaluator)));
  return evaluator.Finish(context);
}

void AddHeldOutScores(const Evaluation& held_out, MetricsRecord& record) {
  const Meter& meter = held_out.scores().meter;
  record.Set("holdout_samples", meter.samples());
  record.Set("holdout_loss", meter.MeanLoss());
  record.Set("holdout_auc", meter.Auc());
}

absl::StatusOr<std::vector<Estimate>> FindKnownIds(TrainerContext& context, JobModel& model,
                                                   std::span<const Dataset* const> slices) {
  ColumnProfile profile(model);
  for (const Dataset* own : slices) profile.Add(*own);
  PS_RETURN_IF_ERROR(profile.Finish(context));
  std::vector<Estimate> known;
  for (const PartitionStats::Column& column : profile.Summarize(kReferenceZ))
    known.push_back(column[PartitionStats::kKnown]);
  return known;
}

}  // namespace parashard
