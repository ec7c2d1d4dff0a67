#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/random.h"
#include "dataset/dataset.h"
#include "worker/evaluate/partition_stats.h"
#include "worker/train/job_model.h"

namespace parashard {

// Computes the per-column statistics of a partition: how often a column is filled, how varied and
// how large its values are, and how many of its ids the model knows. Large data is sampled
// uniformly, so profiling costs little beside scoring.
class ColumnProfile {
 public:
  // The schema is read from `model` at the first Add or Finish, as a new model has no card before
  // that.
  explicit ColumnProfile(JobModel& model) : model_(model) {}

  // The statistics of dense columns and labels are right only for samples that are not scaled yet.
  void Add(const Dataset& own);

  // Collective. Looks the ids up on the servers, and sums the trainers' counts. Call it once, with
  // the model set up.
  absl::Status Finish(TrainerContext& context);

  // After Finish, in the order of PartitionStats::columns. Intervals reach `z` standard errors.
  std::vector<PartitionStats::Column> Summarize(double z) const;

 private:
  // Where a column's counts are. Values are hashed into buckets, to find the share of the most
  // common one. Magnitudes are binned by their exponent and first three bits.
  static constexpr size_t kBuckets = 64;
  static constexpr size_t kMagnitudeBins = 2048;
  enum Count : size_t {
    kSamples,
    kFilled,
    kLookedUp,
    kKnown,
    kFirstBucket,
    kFirstMagnitude = kFirstBucket + kBuckets,  // Only of columns that hold numbers.
  };

  void Allocate();
  void AddSample(const Samples& block, size_t row);
  void AddId(size_t slot, Key id);
  void AddMagnitude(size_t column, float value);
  void AddNumber(size_t column, float value);
  absl::Status LookUpIds(TableClient& client);

  JobModel& model_;
  std::vector<double> counts_;
  std::vector<size_t> starts_;         // Of each column in `counts_`, and then their end.
  std::vector<std::vector<Key>> ids_;  // A reservoir sample for each slot.
  uint64_t one_in_ = 0;                // Fixed by the first samples, so that all count alike.
  Random random_{0};
};

}  // namespace parashard
