#pragma once

#include <string>
#include <vector>

#include "dataset/input/files.h"
#include "worker/config/job_config.h"

namespace parashard {

// Removes the test files from `train` and returns them. Local files are compared by device and
// inode, so that another path or a link to a test file is found too, and remote ones by their path.
std::vector<DataFile> HoldOut(const std::vector<DataFile>& test, std::vector<DataFile>& train);

// Those of data.train. For an online job, they match every partition.
std::vector<std::string> TrainingPatterns(const JobConfig& job);

// The files that a job's patterns match.
struct JobFiles {
  // For an online job, `train` stays empty. Fails if every training file is held out.
  static absl::StatusOr<JobFiles> Find(const JobConfig& job);

  bool can_be_read_again() const;

  std::vector<DataFile> train;
  std::vector<DataFile> validation;  // The training files, if the job validates on a share of them.
  std::vector<DataFile> test;
  // Lines for the user on files that data.train matches, but that are left out of `train`.
  std::vector<std::string> notes;
};

}  // namespace parashard
