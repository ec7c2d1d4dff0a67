#include <csignal>

#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "worker/job/job.h"
#include "worker/pass.h"
#include "worker/predictor.h"

namespace parashard {
namespace {

absl::Status PrintScores(std::span<const double> scores) {
  std::string text;
  for (const double score : scores) absl::StrAppendFormat(&text, "%.8g\n", score);
  return Process::Print(text);
}

absl::Status ScoreFiles(Process& process, const Job& job, const std::string& checkpoint,
                        const std::vector<std::string>& patterns) {
  // One at a time, so that a file that is named twice is scored twice.
  std::vector<DataFile> files;
  for (const std::string& pattern : patterns) {
    PS_ASSIGN_OR_RETURN(const auto found,
                        FindFiles({pattern == "-" ? "/dev/stdin" : pattern}, "."));
    files.insert(files.end(), found.begin(), found.end());
  }
  PosixFileSystem disk;
  PS_ASSIGN_OR_RETURN(const auto predictor,
                      Predictor::Load(disk, checkpoint, job.threads.value_or(DefaultThreads()),
                                      process.cancellation()));
  for (const DataFile& file : files) {
    PS_RETURN_IF_ERROR(predictor->Score(file, job.read, process.cancellation(), PrintScores));
  }
  return absl::OkStatus();
}

}  // namespace

Exit Predict(Process& process, const PredictFlags& flags) {
  std::signal(SIGPIPE, SIG_DFL);  // Ends quietly under `head`, as filters do.
  const absl::StatusOr<Job> job = Job::Load(flags.job, flags.overrides);
  if (!job.ok()) return process.Fail(job.status(), Exit::kWrongCall);
  const std::string& checkpoint = flags.checkpoint.empty() ? job->checkpoint.dir : flags.checkpoint;
  if (checkpoint.empty()) {
    return process.Fail(Invalid("the job has no checkpoint.dir. Name the model with --checkpoint."),
                        Exit::kWrongCall);
  }
  const absl::Status scored = ScoreFiles(process, *job, checkpoint, flags.files);
  return scored.ok() ? Exit::kSuccess : process.Fail(scored);
}

}  // namespace parashard
