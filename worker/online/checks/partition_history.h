#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/status.h"
#include "proto/online_generated.h"
#include "worker/evaluate/partition_stats.h"

namespace parashard {

// The baseline of the drift checks: the statistics of partitions that the job has recently trained
// on.
//
// It keeps 32 partitions, which in time are spread over about a week, and uses their median. One
// bad partition that got through therefore does not move the baseline, and a slow decline is
// measured against days ago rather than against its own last step.
class PartitionHistory {
 public:
  explicit PartitionHistory(uint32_t partitions_per_day)
      : partitions_per_day_(partitions_per_day) {}

  proto::PartitionHistoryT Encode() const;
  // Fails unless `stored` is of a model with `column_count` columns.
  absl::Status Restore(const proto::PartitionHistoryT& stored, size_t column_count);

  // `calibration` is that of the model after it has trained on the partition.
  void Add(PartitionStats stats, const Estimate& calibration);
  // The same for a new model's first partition. No model existed to score it, so its ranking and
  // known ids must be measured on its held-out samples, after training.
  void Bootstrap(PartitionStats stats, const Estimate& calibration);
  // Forgets all partitions, after a real change in the data.
  void Clear() { *this = PartitionHistory(partitions_per_day_); }
  // Follows a change of the model's columns. `sources` has each column's former index, if any.
  void MapColumns(std::span<const std::optional<size_t>> sources);
  // Records that a day's end has deleted rows. `kept_ids` is the share of each column's known ids
  // that is left, and `score_factor` is the factor by which the mean score has changed.
  void NoteShrink(std::vector<float> kept_ids, double score_factor);

  size_t size() const { return partitions_.size(); }
  bool is_bootstrap() const { return is_bootstrap_; }
  // Whether it has seen a whole day, so that its medians lie amid the daily cycle.
  bool is_settled() const;

  // The medians of the value and of both bounds. Undefined if no partition has the statistic.
  Estimate Usual(PartitionStats::Overall statistic) const;
  Estimate Usual(size_t column, PartitionStats::OfColumn statistic) const;
  // As Usual, with the bounds widened by up to a factor of 4 to cover every partition's value.
  Estimate Range(size_t column, PartitionStats::OfColumn statistic) const;
  // The calibration to expect of the newest version on data like its last. The bounds always cover
  // 1.
  Estimate calibration() const { return {1, calibration_low_, calibration_high_}; }

 private:
  struct Entry {
    uint64_t number;
    PartitionStats stats;
  };

  Estimate MedianOf(absl::FunctionRef<Estimate(const PartitionStats&)> statistic) const;

  uint32_t partitions_per_day_;
  std::vector<Entry> partitions_;
  bool is_bootstrap_ = false;
  float calibration_low_ = 1;
  float calibration_high_ = 1;
  std::vector<float> kept_ids_;  // Empty before the first day's end.
};

}  // namespace parashard
