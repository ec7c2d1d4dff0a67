#include "worker/online/day_end.h"

#include <utility>

#include "worker/online/checks/measuring.h"
#include "worker/online/checks/quality_gate.h"

namespace parashard {

absl::StatusOr<std::vector<Finding>> ShrinkTable(TrainerContext& context, JobModel& model, Day day,
                                                 std::span<const Dataset* const> slices,
                                                 PartitionHistory& history, MetricsRecord& record) {
  const OnlineSettings& online = *context.job.online;
  PS_ASSIGN_OR_RETURN(const Evaluation before, EvaluateHeldOut(context, model, slices));
  PS_ASSIGN_OR_RETURN(const auto known_before, FindKnownIds(context, model, slices));
  uint64_t deleted = 0;
  context.times.Begin(Activity::kSaving);
  if (context.is_trainer_0()) {
    PS_RETURN_IF_ERROR(context.client.SetDate(day));
    PS_ASSIGN_OR_RETURN(deleted, context.client.Shrink(model.sparse_table().name, online.shrink));
  }
  PS_RETURN_IF_ERROR(context.membership.Barrier("end the day"));
  PS_ASSIGN_OR_RETURN(const Evaluation after, EvaluateHeldOut(context, model, slices));

  std::vector<Finding> findings;
  // Limits that the model missed before, on these samples, are not the deletion's fault.
  if (CheckLimits(online, before).empty()) findings = CheckLimits(online, after);
  // Both models score the same samples, so most of the noise is common to them.
  if (findings.empty() && online.drift_checks)
    findings = CheckNotWorse(context.job.model.loss, before, after, /*z=*/1);
  record.Set("deleted_rows", findings.empty() ? deleted : 0);
  AddHeldOutScores(findings.empty() ? after : before, record);
  if (!findings.empty()) {
    PS_RETURN_IF_ERROR(model.Revert());
    return findings;
  }
  PS_ASSIGN_OR_RETURN(const auto known, FindKnownIds(context, model, slices));
  std::vector<float> kept(known.size(), 1);
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i].value < known_before[i].value) kept[i] = known[i].value / known_before[i].value;
  }
  history.NoteShrink(std::move(kept), after.mean_score() / before.mean_score());
  return findings;
}

}  // namespace parashard
