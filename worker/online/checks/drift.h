#pragma once

#include <string>
#include <vector>

#include "model/card.h"
#include "worker/online/checks/history.h"

namespace parashard {

// Finds where a partition is far out of line with a job's history. A figure counts only if it is
// beyond ordinary drift, and by more than its sampling noise. docs/online.md lists the limits.
class DriftChecks {
 public:
  // Fails if one of the `ignored` columns is not the model's.
  static absl::StatusOr<DriftChecks> For(const ModelCard& card,
                                         const std::vector<std::string>& ignored);

  size_t column_count() const { return columns_.size(); }

  // `now` must have been measured with a trained model. With an empty history, that model is all
  // there is to go by.
  std::vector<Finding> Run(const Figures& now, const History& history) const;

 private:
  struct Column {
    std::string name;  // For messages, as in `the column "price"`.
    bool is_ignored = false;
  };

  void CheckLabels(const Figures& now, const History& history, std::vector<Finding>& found) const;
  void CheckCalibration(const Figures& now, const History& history,
                        std::vector<Finding>& found) const;
  void CheckRanking(const Figures& now, const History& history, std::vector<Finding>& found) const;
  void CheckValues(size_t column, const Figures::Column& now, const History& history,
                   std::vector<Finding>& found) const;
  // Gives a finding for each slot that has lost its known ids, and counts the slots that had any.
  std::vector<Finding> CheckIds(const Figures& now, const History& history, size_t& slots) const;

  Loss loss_ = Loss::kLogistic;
  std::vector<Column> columns_;
};

// What messages call Figures::kRanking, and its value under that name.
std::string_view NameOfRanking(Loss loss);
double ValueOfRanking(Loss loss, const Estimate& ranking);

}  // namespace parashard
