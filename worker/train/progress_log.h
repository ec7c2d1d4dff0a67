#pragma once

#include <vector>

#include "worker/report/progress.h"
#include "worker/train/learner.h"

namespace parashard {

// Turns a job's progress into lines of its metrics, each of the samples since the one before. They
// get rarer as the job goes on.
class ProgressLog {
 public:
  ProgressLog(Learner& learner, Loss loss, const proto::TrainingProgressT& at)
      : learner_(learner),
        loss_(loss),
        earlier_samples_(at.samples),
        logged_(at.meter),
        logged_at_(at.seconds) {}

  void Add(const Progress& progress);

 private:
  Learner& learner_;
  const Loss loss_;
  uint64_t earlier_samples_;    // Of the epochs that have ended.
  std::vector<double> logged_;  // The sums of this epoch's meter at the last line, or none.
  Seconds logged_at_;
  uint64_t last_count_ = 0;
};

}  // namespace parashard
