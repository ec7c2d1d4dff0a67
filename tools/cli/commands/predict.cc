#include <csignal>

#include "absl/strings/str_format.h"
#include "common/printable.h"
#include "tools/cli/commands/scoring_inputs.h"

namespace parashard {
namespace {

absl::Status PrintScores(const Samples& samples, std::span<const double> scores) {
  std::string text;
  for (size_t row = 0; row < samples.size(); ++row) {
    if (samples.tag_count > 0) absl::StrAppend(&text, Printable(samples.tag(row, 0)), "\t");
    for (size_t i = row; i < scores.size(); i += samples.size())
      absl::StrAppendFormat(&text, "%.8g%c", scores[i],
                            i + samples.size() < scores.size() ? '\t' : '\n');
  }
  return Process::Print(text);
}

absl::Status ScoreFiles(Process& process, const JobConfig& job, const PredictFlags& flags) {
  PS_ASSIGN_OR_RETURN(const ScoringInputs inputs, ScoringInputs::Open(process, job, flags));
  for (const DataFile& file : inputs.files) {
    PS_RETURN_IF_ERROR(inputs.predictor.ScoreFile(file, job.read, job.thread_count(),
                                                  process.cancellation(), PrintScores));
  }
  return absl::OkStatus();
}

}  // namespace

Exit Predict(Process& process, const PredictFlags& flags) {
  std::signal(SIGPIPE, SIG_DFL);  // Ends quietly under `head`, as filters do.
  absl::StatusOr<JobConfig> job = LoadScoringJob(process, flags);
  if (!job.ok()) return process.Fail(job.status(), Exit::kUsageError);
  FormatOptions& format = job->read.format;
  format.keeps_tags = flags.with_ins_ids;
  if (flags.with_ins_ids && format.ins_id.empty() && !format.parse_ins_id) {
    return process.Fail(
        Invalid("--ins-ids needs data.ins_id or, for multislot data, data.parse_ins_id"),
        Exit::kUsageError);
  }
  return process.Finish(ScoreFiles(process, *job, flags));
}

}  // namespace parashard
