#include "tools/cli/commands/score_output.h"

namespace parashard {

using Json = nlohmann::ordered_json;

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(nullptr); }

std::string ScoresAsText(const JobConfig& job, const Scores& scores) {
  std::string text = scores.ToString();
  if (job.group.empty()) return text;
  absl::StrAppend(&text, scores.more.empty() ? "," : ";", " grouped AUC ",
                  FormatMetric(scores.grouped_auc));
  for (const Scores& other : scores.more) text += ", " + FormatMetric(other.grouped_auc);
  return text;
}

namespace {

Json OneLabelAsJson(const JobConfig& job, const Scores& scores) {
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

}  // namespace

Json ScoresAsJson(const JobConfig& job, const Scores& scores) {
  if (scores.more.empty()) return OneLabelAsJson(job, scores);
  Json json = {{"samples", scores.meter.samples()}};
  json["labels"][scores.label] = OneLabelAsJson(job, scores);
  for (const Scores& other : scores.more) json["labels"][other.label] = OneLabelAsJson(job, other);
  return json;
}

}  // namespace parashard
