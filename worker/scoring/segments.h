#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "model/card.h"
#include "worker/evaluate/scores.h"

namespace parashard {

// A model's metrics for each value of one column.
class Segments {
 public:
  static constexpr size_t kMaxCount = 1000;

  // In csv, `column` may be any column, and `format` is set to read it. In the other formats it
  // must be a sparse slot, whose first id counts.
  static absl::StatusOr<Segments> By(const std::string& column, const ModelCard& card,
                                     std::optional<size_t> group_slot, FormatOptions& format);

  // `samples` must not be scaled. Fails if there are too many values.
  absl::Status Add(const Samples& samples, size_t row, std::span<const float> outputs);

  // The samples with no value are under "".
  std::map<std::string, Scores> Finish();

 private:
  Segments(std::string column, const ModelCard& card, std::optional<size_t> group_slot)
      : column_(std::move(column)), card_(card), group_slot_(group_slot) {}

  std::string ValueOf(const Samples& samples, size_t row) const;

  const std::string column_;
  const ModelCard& card_;
  const std::optional<size_t> group_slot_;
  std::optional<size_t> slot_;  // Unset if the values are the samples' tags.
  std::optional<FeatureHasher> hasher_;
  std::map<std::string, ScoreAccumulator> segments_;
};

}  // namespace parashard
