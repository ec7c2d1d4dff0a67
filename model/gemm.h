#pragma once

#include <cstddef>

namespace parashard {

// A row-major matrix, or its transpose.
struct MatrixView {
  const float* data;
  size_t stride;  // Floats from one stored row to the next.
  bool transposed = false;
};

// Writes a * b to `product`, shaped [rows, columns]; `depth` is the length that is summed over.
// Runs on the calling thread alone.
void Multiply(MatrixView a, MatrixView b, size_t rows, size_t columns, size_t depth,
              float* product);

}  // namespace parashard
