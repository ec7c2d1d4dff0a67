#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/logger.h"
#include "communicator/cluster/membership.h"
#include "dataset/dataset.h"
#include "dataset/dense_scaler.h"
#include "model/card.h"
#include "worker/job/job.h"

namespace parashard {

struct JobFiles {
  static absl::StatusOr<JobFiles> Find(const Job& job);

  std::vector<DataFile> train;
  std::vector<DataFile> test;
};

// One trainer's share of a job's data, scaled, and what all trainers agree on about the whole.
struct JobData {
  // All trainers call this together. `log` gets this trainer's remarks. With `model`, the data
  // must have its features, and gets its scaling.
  static absl::StatusOr<JobData> Load(const Job& job, const JobFiles& files, const ModelCard* model,
                                      int threads, Membership& membership,
                                      const Cancellation& cancellation, const Logger& log);

  Schema schema;
  DenseScaler scaler;
  Dataset train;
  Dataset test;
  // Of the training data of all trainers.
  uint64_t train_samples = 0;
  uint64_t largest_share = 0;
  uint64_t digest = 0;  // The same however the samples are ordered and shared.
};

}  // namespace parashard
