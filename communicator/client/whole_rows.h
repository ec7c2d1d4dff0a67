#pragma once

// Arrays of whole rows, as both ends of the wire see them. See table/whole_row.h.

#include <cstddef>
#include <cstring>
#include <span>

#include "common/hash.h"
#include "common/status.h"
#include "table/spec.h"
#include "table/whole_row.h"

namespace parashard {

inline constexpr size_t kTailFloats = sizeof(RowTail) / sizeof(float);

// `width` is the WholeRowSize.
inline RowTail TailOf(std::span<const float> rows, size_t width, size_t row) {
  RowTail tail;
  std::memcpy(&tail, &rows[(row + 1) * width - kTailFloats], sizeof(tail));
  return tail;
}

// Checks that `floats` make one whole row for each key.
absl::Status CheckWholeShape(const TableSpec& spec, size_t keys, size_t floats);

// Checks rows that are to be written back: their shape, that all is finite, and their tails. The
// error names the table and the first key at fault.
absl::Status CheckWholeRows(const TableSpec& spec, std::span<const Key> keys,
                            std::span<const float> rows);

}  // namespace parashard
