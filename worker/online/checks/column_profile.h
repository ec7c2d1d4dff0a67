#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/random.h"
#include "dataset/dataset.h"
#include "worker/evaluate/figures.h"
#include "worker/train/learner.h"

namespace parashard {

// Describes each column of a partition: how often it is filled, how varied and how large its values
// are, and how many of its ids the model knows. It looks at an even sample of large data, so that
// it costs little beside scoring.
class ColumnProfile {
 public:
  // It takes the schema from `learner` only once there are samples, which make a new model's card.
  explicit ColumnProfile(Learner& learner) : learner_(learner) {}

  // The figures of dense columns and labels are right only for samples that are not scaled yet.
  void Add(const Dataset& own);

  // Looks ids up on the servers, and adds up the trainers' counts. All call this together, once,
  // with the model set up.
  absl::Status Finish(TrainerContext& team);

  // After Finish, in the order of Figures::columns. Intervals reach `z` standard errors.
  std::vector<Figures::Column> Summarize(double z) const;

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

  Learner& learner_;
  std::vector<double> counts_;
  std::vector<size_t> starts_;         // Of each column in `counts_`, and then their end.
  std::vector<std::vector<Key>> ids_;  // A reservoir sample for each slot.
  uint64_t one_in_ = 0;                // Fixed by the first samples, so that all count alike.
  Random random_{0};
};

}  // namespace parashard
