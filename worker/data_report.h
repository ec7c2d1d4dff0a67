#pragma once

#include <string>
#include <vector>

#include "dataset/survey/profile.h"
#include "worker/config/job_config.h"

namespace parashard {

// The result of `parashard data check`: a profile of a job's data, and the errors that the job
// would meet in it. One process streams the files, in little memory.
struct DataReport {
  struct Part {
    std::string name;  // "train" or "test".
    size_t files = 0;
    DataProfile profile;
  };

  // Fails only if the data cannot be read at all. For an online job, it reads the first day's
  // partitions that have a done-file.
  static absl::StatusOr<DataReport> Make(const JobConfig& job, const Cancellation& cancellation);

  Schema schema;
  std::vector<Part> parts;
  std::vector<std::string> notes;
  std::vector<std::string> errors;  // Each would stop the job.
};

}  // namespace parashard
