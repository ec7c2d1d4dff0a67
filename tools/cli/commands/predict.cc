#include <csignal>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/os/out_of_memory.h"
#include "common/printable.h"
#include "tools/cli/commands/commands.h"
#include "worker/config/job_config.h"
#include "worker/predictor.h"

namespace parashard {
namespace {

absl::Status PrintScores(const Samples& samples, std::span<const double> scores) {
  std::string text;
  for (size_t row = 0; row < scores.size(); ++row) {
    if (samples.tag_count > 0) absl::StrAppend(&text, Printable(samples.tag(row, 0)), "\t");
    absl::StrAppendFormat(&text, "%.8g\n", scores[row]);
  }
  return Process::Print(text);
}

absl::Status ScoreFiles(Process& process, const JobConfig& job, const std::string& checkpoint,
                        const std::vector<std::string>& patterns) {
  // One at a time, so that a file that is named twice is scored twice.
  std::vector<DataFile> files;
  for (const std::string& pattern : patterns) {
    PS_ASSIGN_OR_RETURN(const auto found,
                        FindFiles({pattern == "-" ? "/dev/stdin" : pattern}, "."));
    files.insert(files.end(), found.begin(), found.end());
  }
  SetMemoryAdvice(kReaderMemoryAdvice);
  LocalOrS3FileSystem store;
  const Cancellation& cancellation = process.cancellation();
  PS_ASSIGN_OR_RETURN(const Predictor predictor,
                      Predictor::Load(store, checkpoint, [&] { return cancellation.status(); }));
  for (const DataFile& file : files) {
    PS_RETURN_IF_ERROR(
        predictor.ScoreFile(file, job.read, job.thread_count(), cancellation, PrintScores));
  }
  return absl::OkStatus();
}

}  // namespace

Exit Predict(Process& process, const PredictFlags& flags) {
  std::signal(SIGPIPE, SIG_DFL);  // Ends quietly under `head`, as filters do.
  if (std::error_code ignored; std::filesystem::is_directory(flags.job, ignored)) {
    return process.Fail(Invalid(flags.job,
                                " is a folder. Give the job file first, which says how to read the "
                                "data, and a model with --checkpoint."),
                        Exit::kUsageError);
  }
  absl::StatusOr<JobConfig> job = JobConfig::Load(flags.job, flags.overrides);
  if (!job.ok()) return process.Fail(job.status(), Exit::kUsageError);
  const std::string& checkpoint = flags.checkpoint.empty() ? job->checkpoint.dir : flags.checkpoint;
  if (checkpoint.empty()) {
    return process.Fail(Invalid("the job has no checkpoint.dir. Name the model with --checkpoint."),
                        Exit::kUsageError);
  }
  FormatOptions& format = job->read.format;
  format.keeps_tags = flags.with_ins_ids;
  if (flags.with_ins_ids && format.ins_id.empty() && !format.parse_ins_id) {
    return process.Fail(
        Invalid("--ins-ids needs data.ins_id or, for multislot data, data.parse_ins_id"),
        Exit::kUsageError);
  }
  return process.Finish(ScoreFiles(process, *job, checkpoint, flags.files));
}

}  // namespace parashard
