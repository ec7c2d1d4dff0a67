#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/card.h"
#include "worker/online/checks/partition_history.h"

namespace parashard {

// Data drift detection: compares a partition's statistics with those of recent partitions. A check
// fails only if a statistic is beyond ordinary variation, and by more than its sampling noise.
// docs/reference/daily-loop.md lists the limits.
class DriftChecks {
 public:
  // Fails if one of the `ignored` columns is not the model's.
  static absl::StatusOr<DriftChecks> For(const ModelCard& card,
                                         const std::vector<std::string>& ignored);

  size_t column_count() const { return columns_.size(); }
  // The index that each column has in the checks of another revision of the model.
  std::vector<std::optional<size_t>> FindColumnsIn(const DriftChecks& other) const;

  // `now` must have been measured with a trained model. If `history` is empty, only that model's
  // calibration and ranking are checked.
  std::vector<Finding> Run(const PartitionStats& now, const PartitionHistory& history) const;

 private:
  struct Column {
    std::string name;  // For messages, as in `the column "price"`.
    bool is_slot = false;
    bool is_ignored = false;
  };

  void CheckLabels(const PartitionStats& now, const PartitionHistory& history,
                   std::vector<Finding>& found) const;
  void CheckCalibration(const PartitionStats& now, const PartitionHistory& history,
                        std::vector<Finding>& found) const;
  void CheckRanking(const PartitionStats& now, const PartitionHistory& history,
                    std::vector<Finding>& found) const;
  void CheckValues(size_t column, const PartitionStats::Column& now,
                   const PartitionHistory& history, std::vector<Finding>& found) const;
  // Returns a finding for each slot that has lost its known ids, and counts the `slots` that had
  // any.
  std::vector<Finding> CheckIds(const PartitionStats& now, const PartitionHistory& history,
                                size_t& slots) const;

  Loss loss_ = Loss::kLogistic;
  std::vector<Column> columns_;
};

// What messages call PartitionStats::kRanking, and its value under that name.
std::string_view NameOfRanking(Loss loss);
double ValueOfRanking(Loss loss, const Estimate& ranking);

}  // namespace parashard
