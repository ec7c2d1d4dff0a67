#pragma once

#include <span>

#include "common/hash.h"
#include "common/status.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

enum class ValueKind { kGradients, kWeights, kWeightDeltas };

// The greatest magnitude that CheckValues allows.
float LargestValue(const TableSpec& spec, ValueKind kind);

// Checks that there are `dim` values for each key.
absl::Status CheckShape(const TableSpec& spec, ValueKind kind, size_t keys, size_t values);

// Checks that `values` is shaped [keys.size(), dim] and finite, and that the optimizer can
// square the gradients. The error names the table and the first key at fault.
absl::Status CheckValues(const TableSpec& spec, ValueKind kind, std::span<const Key> keys,
                         std::span<const float> values);

// Checks that there are no counts or one for each key, with no more clicks than shows.
absl::Status CheckCounts(const TableSpec& spec, std::span<const Key> keys,
                         std::span<const Counts> counts);

}  // namespace parashard
