#include "worker/online/day_end.h"

#include <utility>

#include "worker/online/checks/measuring.h"
#include "worker/online/checks/quality_gate.h"

namespace parashard {

absl::StatusOr<std::vector<Finding>> ShrinkTable(TrainerContext& team, Learner& learner, Day day,
                                                 std::span<const Dataset* const> slices,
                                                 History& history, MetricsRecord& record) {
  const OnlineSettings& online = *team.job.online;
  PS_ASSIGN_OR_RETURN(const Evaluation before, EvaluateHeldOut(team, learner, slices));
  PS_ASSIGN_OR_RETURN(const auto known_before, FindKnownIds(team, learner, slices));
  uint64_t deleted = 0;
  team.times.Begin(Activity::kSaving);
  if (team.is_first()) {
    PS_RETURN_IF_ERROR(team.client.SetDate(day));
    PS_ASSIGN_OR_RETURN(deleted, team.client.Shrink(learner.sparse_table().name, online.shrink));
  }
  PS_RETURN_IF_ERROR(team.membership.Barrier("end the day"));
  PS_ASSIGN_OR_RETURN(const Evaluation after, EvaluateHeldOut(team, learner, slices));

  std::vector<Finding> findings;
  // Limits that the model missed before, on these samples, are not the deletion's fault.
  if (CheckLimits(online, before).empty()) findings = CheckLimits(online, after);
  // Both models score the same samples, so most of the noise is common to them.
  if (findings.empty() && online.drift_checks)
    findings = CheckNotWorse(team.job.model.loss, before, after, /*z=*/1);
  record.Set("deleted_rows", findings.empty() ? deleted : 0);
  AddHeldOutScores(findings.empty() ? after : before, record);
  if (!findings.empty()) {
    PS_RETURN_IF_ERROR(learner.GoBack());
    return findings;
  }
  PS_ASSIGN_OR_RETURN(const auto known, FindKnownIds(team, learner, slices));
  std::vector<float> kept(known.size(), 1);
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i].value < known_before[i].value) kept[i] = known[i].value / known_before[i].value;
  }
  history.NoteShrink(std::move(kept), after.mean_score() / before.mean_score());
  return findings;
}

}  // namespace parashard
