#include "absl/strings/str_format.h"
#include "common/json.h"
#include "common/text.h"
#include "tools/cli/commands/score_output.h"
#include "tools/cli/commands/scoring_inputs.h"
#include "worker/scoring/eval_report.h"

namespace parashard {
namespace {

std::string AsText(const JobConfig& job, const EvalFlags& flags, const EvalReport& report) {
  const auto line = [&](const Scores& scores) {
    const bool is_squared = job.model.loss == Loss::kSquared;
    std::string calibrations = FormatMetric(scores.calibration);
    for (const Scores& other : scores.more) calibrations += ", " + FormatMetric(other.calibration);
    return absl::StrCat(
        ScoresAsText(job, scores),
        is_squared ? ""
                   : (scores.more.empty() ? ", calibration " : "; calibration ") + calibrations,
        "\n");
  };
  std::string text = line(report.scores);
  if (!flags.by.empty()) absl::StrAppend(&text, "\nby ", flags.by, ":\n");
  for (const auto& [value, scores] : report.segments)
    absl::StrAppend(&text, "  ", Quoted(value), ": ", line(scores));
  if (flags.with_importance) {
    absl::StrAppend(&text, "\nimportance, as the rise of the ",
                    job.model.loss == Loss::kSquared ? "RMSE" : "log loss",
                    " when a column is shuffled:\n");
  }
  for (const auto& [name, importance] : report.importance)
    absl::StrAppendFormat(&text, "  %8.4f  %s\n", importance, Quoted(name));
  return text;
}

std::string AsJson(const JobConfig& job, const EvalReport& report) {
  nlohmann::ordered_json json = ScoresAsJson(job, report.scores);
  for (const auto& [value, scores] : report.segments) json["by"][value] = ScoresAsJson(job, scores);
  for (const auto& [name, importance] : report.importance) json["importance"][name] = importance;
  return JsonText(json) + "\n";
}

absl::Status Evaluate(Process& process, const JobConfig& job, const EvalFlags& flags) {
  PS_ASSIGN_OR_RETURN(const ScoringInputs inputs, ScoringInputs::Open(process, job, flags));
  PS_ASSIGN_OR_RETURN(const EvalReport report,
                      EvalReport::Make(inputs.predictor, job, inputs.files,
                                       {flags.by, flags.with_importance}, process.cancellation()));
  for (const std::string& row : report.first_bad_rows) process.console().Log("skipped " + row);
  if (report.bad_row_count > report.first_bad_rows.size())
    process.console().Log("skipped " + Counted(report.bad_row_count, "bad row") + " in all");
  return Process::Print(flags.json ? AsJson(job, report) : AsText(job, flags, report));
}

}  // namespace

Exit Eval(Process& process, const EvalFlags& flags) {
  const absl::StatusOr<JobConfig> job = LoadScoringJob(process, flags);
  if (!job.ok()) return process.Fail(job.status(), Exit::kUsageError);
  return process.Finish(Evaluate(process, *job, flags));
}

}  // namespace parashard
