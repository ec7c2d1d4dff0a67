#pragma once

#include <string>
#include <vector>

#include "dataset/survey/profile.h"
#include "worker/config/job_config.h"

namespace parashard {

// What a job would find in its data, read by one process in little memory.
struct DataReport {
  struct Part {
    std::string name;  // "train" or "test".
    size_t files = 0;
    DataProfile profile;
  };

  // Fails only if the data cannot be read at all. Of an online job, it reads those partitions of
  // the first day that are done.
  static absl::StatusOr<DataReport> Make(const JobConfig& job, const Cancellation& cancellation);

  Schema schema;
  std::vector<Part> parts;
  std::vector<std::string> notes;
  std::vector<std::string> errors;  // Each would stop the job.
};

}  // namespace parashard
