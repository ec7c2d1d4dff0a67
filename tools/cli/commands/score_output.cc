#include "tools/cli/commands/score_output.h"

namespace parashard {

using Json = nlohmann::ordered_json;

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(nullptr); }

std::string ScoresAsText(const JobConfig& job, const Scores& scores) {
  return scores.ToString() +
         (job.group.empty() ? "" : ", grouped AUC " + FormatMetric(scores.grouped_auc));
}

Json ScoresAsJson(const JobConfig& job, const Scores& scores) {
  Json json = {{"samples", scores.meter.samples()}};
  if (scores.meter.loss() == Loss::kSquared) {
    json["rmse"] = OrNull(scores.error());
    return json;
  }
  json["auc"] = OrNull(scores.meter.Auc());
  json["logloss"] = OrNull(scores.error());
  json["calibration"] = OrNull(scores.calibration);
  if (!job.group.empty()) json["grouped_auc"] = OrNull(scores.grouped_auc);
  return json;
}

}  // namespace parashard
