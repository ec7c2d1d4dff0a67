#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/status.h"
#include "proto/online_generated.h"
#include "worker/evaluate/figures.h"

namespace parashard {

// The figures of the partitions that a job has learnt from lately.
//
// It keeps 32 partitions, which in time are spread over about a week, and goes by their median. So
// one bad partition that got through does not move it, and a slow decline is measured against days
// ago rather than against its own last step.
class History {
 public:
  explicit History(uint32_t passes_a_day) : passes_a_day_(passes_a_day) {}

  proto::PartitionHistoryT Encode() const;
  // Fails unless `stored` is of a model with `column_count` columns.
  absl::Status Restore(const proto::PartitionHistoryT& stored, size_t column_count);

  // `calibration` is that of the version which has learnt the partition.
  void Add(Figures figures, const Estimate& calibration);
  // The same for a new model's first partition. No model was there to score it, so its ranking and
  // known ids must be those of its held-out samples, after training.
  void Seed(Figures figures, const Estimate& calibration);
  // Forgets all partitions, after a real change in the data.
  void Clear() { *this = History(passes_a_day_); }
  // A day's end has deleted rows. That left these shares of each column's known ids, and
  // multiplied the mean score by `score_factor`.
  void NoteShrink(std::vector<float> kept_ids, double score_factor);

  size_t size() const { return partitions_.size(); }
  bool is_seed() const { return is_seed_; }
  // Whether it has seen a whole day, so that its medians lie amid the daily cycle.
  bool is_settled() const;

  // The medians of the value and of both bounds. Undefined if no partition has the figure.
  Estimate Usual(Figures::Overall figure) const;
  Estimate Usual(size_t column, Figures::OfColumn figure) const;
  // The usual one, with bounds that also cover each partition's value, up to a factor of 4.
  Estimate Range(size_t column, Figures::OfColumn figure) const;
  // What the newest version should have on data like its last. The bounds always cover 1.
  Estimate calibration() const { return {1, calibration_low_, calibration_high_}; }

 private:
  struct Learnt {
    uint64_t number;
    Figures figures;
  };

  Estimate MedianOf(absl::FunctionRef<Estimate(const Figures&)> figure) const;

  uint32_t passes_a_day_;
  std::vector<Learnt> partitions_;
  bool is_seed_ = false;
  float calibration_low_ = 1;
  float calibration_high_ = 1;
  std::vector<float> kept_ids_;  // Empty before the first day's end.
};

}  // namespace parashard
