#pragma once

#include <optional>
#include <span>
#include <vector>

#include "table/parameters.h"

namespace parashard {

// The gradients of one use of a table, such as one layer's in one step.
struct GradientPiece {
  size_t table;
  std::span<const Key> keys;         // May repeat.
  std::span<const float> gradients;  // [keys, dim]
  std::span<const Counts> counts;    // For each key, or empty for one show each.
  std::optional<Key> padding;        // Gets no gradient and no show.
};

// Sums the pieces by key, in their order, and multiplies the gradients by `scale`.
absl::StatusOr<BatchUpdate> MergePieces(std::span<const TableSpec> tables,
                                        std::span<const GradientPiece> pieces, float scale);

}  // namespace parashard
