#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/logger.h"
#include "communicator/cluster/membership.h"
#include "dataset/dataset.h"
#include "dataset/dense_scaler.h"
#include "worker/job/job.h"

namespace parashard {

struct JobFiles {
  static absl::StatusOr<JobFiles> Find(const Job& job);

  std::vector<DataFile> train;
  std::vector<DataFile> test;
};

// One trainer's share of a job's data, scaled, and what all trainers agree on about the whole.
struct JobData {
  // All trainers call this together. `log` gets this trainer's remarks.
  static absl::StatusOr<JobData> Load(const Job& job, const JobFiles& files, int threads,
                                      Membership& membership, const Cancellation& cancellation,
                                      const Logger& log);

  Schema schema;
  DenseScaler scaler;
  Dataset train;
  Dataset test;
  uint64_t train_samples = 0;  // Of all trainers.
};

}  // namespace parashard
