#pragma once

#include <string>
#include <vector>

#include "dataset/input/files.h"
#include "worker/config/job_config.h"

namespace parashard {

// Removes the test files from `train` and returns them. Local files are compared by device and
// inode, so that another path or a link to a test file is found too, and remote ones by their path.
std::vector<DataFile> HoldOut(const std::vector<DataFile>& test, std::vector<DataFile>& train);

struct JobFiles {
  // An online job has no training files yet. It is an error if all of them are test files.
  static absl::StatusOr<JobFiles> Find(const JobConfig& job);

  // A line for the user that names `held_out`, which must not be empty.
  std::string DescribeHeldOut() const;

  std::vector<DataFile> train;
  std::vector<DataFile> test;
  std::vector<DataFile> held_out;  // Matched by data.train, but left out of `train`.
};

}  // namespace parashard
