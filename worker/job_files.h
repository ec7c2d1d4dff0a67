#pragma once

#include <vector>

#include "dataset/files.h"
#include "worker/job/job.h"

namespace parashard {

struct JobFiles {
  // An online job has no training files yet.
  static absl::StatusOr<JobFiles> Find(const Job& job) {
    JobFiles files;
    if (!job.online) {
      PS_ASSIGN_OR_RETURN(files.train, At("data.train", FindFiles(job.train, job.folder)));
    }
    PS_ASSIGN_OR_RETURN(files.test, At("data.test", FindFiles(job.test, job.folder)));
    return files;
  }

  std::vector<DataFile> train;
  std::vector<DataFile> test;
};

}  // namespace parashard
