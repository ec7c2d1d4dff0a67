#pragma once

// Vector loops over rows. Each picks its instruction set at run time, and gives the same bits
// with all of them.

#include <cstddef>
#include <span>

#include "table/optimizer/optimizer.h"

namespace parashard {

// Takes one optimizer step on each of `rows`, which point at weights followed by state.
// `gradients` is shaped [rows.size(), dim] and is multiplied by `scale` first.
void UpdateRows(const Optimizer& optimizer, size_t dim, std::span<float* const> rows,
                const float* gradients, float scale);

// The index of the first value that is NaN or beyond +-`limit`, or values.size().
size_t FindOutOfRange(std::span<const float> values, float limit);

// Prefetches all of `values`. For arrays that another core wrote last: a loop that loaded them as
// it went would wait for one slow cache miss after another.
inline void PrefetchFloats(std::span<const float> values) {
  constexpr size_t kFloatsPerLine = 64 / sizeof(float);
  for (size_t i = 0; i < values.size(); i += kFloatsPerLine) __builtin_prefetch(&values[i]);
}

}  // namespace parashard
