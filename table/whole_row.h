#pragma once

// A key's whole state as a GPU pass holds it, in the same floats on the wire and on a device: the
// weights, the optimizer's state, zeros up to a multiple of four, and a RowTail. A key that has no
// row has the weights and the state that it would start with.

#include <cstddef>

namespace parashard {

struct RowTail {
  float shows;
  float clicks;
  float is_admitted;  // 1 if the key has a row, or else 0.
  float has_changed;  // 1 if a step has counted it since it was fetched, or else 0.
};

constexpr size_t PaddedToFour(size_t floats) { return (floats + 3) / 4 * 4; }

// In floats. `row_size` is that of the table's specification.
constexpr size_t WholeRowSize(size_t row_size) { return PaddedToFour(row_size) + 4; }

}  // namespace parashard
