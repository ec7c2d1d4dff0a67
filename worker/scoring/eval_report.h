#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/config/job_config.h"
#include "worker/evaluate/scores.h"
#include "worker/scoring/importance.h"

namespace parashard {

// What `parashard eval` finds: a stored model's metrics on labelled files.
struct EvalReport {
  struct Options {
    std::string by;  // The column whose values make the segments, or empty.
    bool with_importance = false;
  };

  // Streams the files, which are read as the test data of `job` is.
  static absl::StatusOr<EvalReport> Make(const Predictor& predictor, const JobConfig& job,
                                         const std::vector<DataFile>& files, const Options& options,
                                         const Cancellation& cancellation);

  Scores scores;
  std::map<std::string, Scores> segments;
  std::vector<PermutationImportance::Column> importance;
  uint64_t bad_row_count = 0;
  std::vector<std::string> first_bad_rows;
};

}  // namespace parashard
