#pragma once

#include <vector>

#include "worker/report/progress.h"
#include "worker/train/job_model.h"

namespace parashard {

// Writes the "progress" lines of metrics.jsonl. Each covers the samples since the line before, and
// they get rarer as the job goes on.
class ProgressLog {
 public:
  ProgressLog(JobModel& model, Loss loss, const proto::TrainingProgressT& at)
      : model_(model),
        loss_(loss),
        earlier_samples_(at.samples),
        logged_(at.meter),
        logged_at_(at.seconds) {}

  void Add(const Progress& progress);

 private:
  JobModel& model_;
  const Loss loss_;
  uint64_t earlier_samples_;    // Of the epochs that have ended.
  std::vector<double> logged_;  // The sums of this epoch's meter at the last line, or none.
  Seconds logged_at_;
  uint64_t last_count_ = 0;
};

}  // namespace parashard
