#include "tools/cli/commands/result_text.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_format.h"
#include "common/json.h"
#include "common/text.h"
#include "nlohmann/json.hpp"

namespace parashard {
namespace {

using Json = nlohmann::ordered_json;

double Rate(const TrainResult& result) {
  return result.samples / std::max(result.time.count(), 1e-6);
}

std::optional<double> Rmse(const Meter& meter) {
  const std::optional<double> mean_square = meter.MeanLoss();
  return mean_square ? std::optional(std::sqrt(*mean_square)) : std::nullopt;
}

std::string FormatMetric(std::optional<double> value) {
  return value ? absl::StrFormat("%.4f", *value) : "undefined";
}

Json OrNull(std::optional<double> value) { return value ? Json(*value) : Json(nullptr); }

}  // namespace

std::string ResultAsText(const JobConfig& job, const TrainResult& result) {
  std::string text = absl::StrCat(
      "train: ", Counted(result.samples, "sample"), " in ", FormatSeconds(result.time), " (",
      WithCommas(std::llround(Rate(result))), " a second), loss ", FormatMetric(result.loss), "\n");
  if (const Meter* test = result.test ? &result.test->meter : nullptr) {
    absl::StrAppend(
        &text, "test:  ", Counted(test->samples(), "sample"),
        job.model.loss == Loss::kSquared
            ? ", RMSE " + FormatMetric(Rmse(*test))
            : absl::StrCat(", AUC ", FormatMetric(test->Auc()), ", log loss ",
                           FormatMetric(test->MeanLoss())),
        job.group.empty() ? "" : ", grouped AUC " + FormatMetric(result.test->grouped_auc), "\n");
  }
  if (!job.checkpoint.dir.empty()) absl::StrAppend(&text, "model: ", job.checkpoint.dir, "\n");
  if (!job.report_dir.empty()) absl::StrAppend(&text, "report: ", job.report_dir, "/report.html\n");
  return text;
}

std::string ResultAsJson(const JobConfig& job, const TrainResult& result) {
  Json json;
  json["train"] = {{"samples", result.samples},
                   {"seconds", result.time.count()},
                   {"samples_per_second", Rate(result)},
                   {"loss", OrNull(result.loss)}};
  if (const Meter* test = result.test ? &result.test->meter : nullptr) {
    json["test"]["samples"] = test->samples();
    if (job.model.loss == Loss::kSquared) {
      json["test"]["rmse"] = OrNull(Rmse(*test));
    } else {
      json["test"]["auc"] = OrNull(test->Auc());
      json["test"]["logloss"] = OrNull(test->MeanLoss());
      if (!job.group.empty()) json["test"]["grouped_auc"] = OrNull(result.test->grouped_auc);
    }
  }
  json["checkpoint"] = job.checkpoint.dir.empty() ? Json(nullptr) : Json(job.checkpoint.dir);
  return JsonText(json) + "\n";
}

}  // namespace parashard
