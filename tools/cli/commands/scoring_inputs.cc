#include "tools/cli/commands/scoring_inputs.h"

#include <filesystem>
#include <utility>

#include "common/io/s3/local_or_s3_file_system.h"
#include "tools/cli/commands/python_host.h"

namespace parashard {

absl::StatusOr<JobConfig> LoadScoringJob(const Process& process, const ScoringFlags& flags) {
  if (std::error_code ignored; std::filesystem::is_directory(flags.job, ignored)) {
    return Invalid(flags.job,
                   " is a folder. Give the job file first, which says how to read the data, and a "
                   "model with --checkpoint.");
  }
  PS_ASSIGN_OR_RETURN(JobConfig job, LoadJob(process, flags.job, flags.overrides));
  if (!flags.checkpoint.empty()) job.checkpoint.dir = flags.checkpoint;
  if (job.checkpoint.dir.empty())
    return Invalid("the job has no checkpoint.dir. Name the model with --checkpoint.");
  return job;
}

absl::StatusOr<ScoringInputs> ScoringInputs::Open(Process& process, const JobConfig& job,
                                                  const ScoringFlags& flags) {
  // One at a time, so that a file that is named twice is scored twice.
  std::vector<DataFile> files;
  for (const std::string& pattern : flags.files) {
    PS_ASSIGN_OR_RETURN(const auto found,
                        FindFiles({pattern == "-" ? "/dev/stdin" : pattern}, "."));
    files.insert(files.end(), found.begin(), found.end());
  }
  LocalOrS3FileSystem store;
  PS_ASSIGN_OR_RETURN(Predictor predictor,
                      Predictor::Load(
                          store, job.checkpoint.dir,
                          [&] { return process.cancellation().status(); }, job.load_module));
  return ScoringInputs{std::move(predictor), std::move(files)};
}

}  // namespace parashard
