#pragma once

#include <vector>

#include "tools/cli/commands/commands.h"
#include "worker/config/job_config.h"
#include "worker/scoring/predictor.h"

namespace parashard {

// The job, with the model to score with as its checkpoint.dir. An error is one of usage.
absl::StatusOr<JobConfig> LoadScoringJob(const Process& process, const ScoringFlags& flags);

// The model and the files of `predict` or `eval`.
struct ScoringInputs {
  static absl::StatusOr<ScoringInputs> Open(Process& process, const JobConfig& job,
                                            const ScoringFlags& flags);

  Predictor predictor;
  std::vector<DataFile> files;
};

}  // namespace parashard
