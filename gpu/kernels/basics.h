#pragma once

// A kernel is a struct of plain values, whose call does one lane of one item. Calls share nothing
// and wait for nothing, so the same body runs on a GPU and, in any order, on the processor.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "common/anywhere.h"
#include "table/whole_row.h"

namespace parashard::kernels {

// In place of a row's index: the padding id.
inline constexpr uint32_t kNoIndex = UINT32_MAX;

// Four columns of a row, which a GPU moves in one access.
struct alignas(16) Quad {
  PS_ANYWHERE void Add(const Quad& more, float scale = 1) {
    for (int i = 0; i < 4; ++i) values[i] += scale * more.values[i];
  }

  float values[4];
};

constexpr uint32_t QuadsOf(size_t columns) { return PaddedToFour(columns) / 4; }

PS_ANYWHERE inline bool IsWhole(const float* first, uint32_t count) {
  return count >= 4 && reinterpret_cast<uintptr_t>(first) % alignof(Quad) == 0;
}

// Those of the quad's columns that lie beyond `dim` read as zeros, and are not written.
PS_ANYWHERE inline Quad Load(const float* row, uint32_t dim, uint32_t quad) {
  const float* first = row + 4 * quad;
  const uint32_t count = dim - 4 * quad;
  if (IsWhole(first, count)) return *reinterpret_cast<const Quad*>(first);
  Quad loaded{};
  for (uint32_t i = 0; i < 4; ++i) loaded.values[i] = i < count ? first[i] : 0;
  return loaded;
}

PS_ANYWHERE inline void Store(const Quad& stored, float* row, uint32_t dim, uint32_t quad) {
  float* first = row + 4 * quad;
  const uint32_t count = dim - 4 * quad;
  if (IsWhole(first, count)) {
    *reinterpret_cast<Quad*>(first) = stored;
    return;
  }
  for (uint32_t i = 0; i < 4; ++i) {
    if (i < count) first[i] = stored.values[i];
  }
}

// Where the weights of a list of ids are.
struct RowView {
  PS_ANYWHERE bool has(uint32_t id) const { return places[id] != kNoIndex; }
  PS_ANYWHERE const float* operator[](uint32_t id) const { return rows + places[id] * stride; }

  const float* rows;
  size_t stride;
  const uint32_t* places;
};

// A fault starts as 0, and ends as one more than the last item that reported it.
PS_ANYWHERE inline void Report(uint32_t* fault, uint32_t item) {
#ifdef __CUDA_ARCH__
  atomicMax(fault, item + 1);
#else
  const std::atomic_ref<uint32_t> shared(*fault);
  for (uint32_t known = shared.load(); known <= item;)
    shared.compare_exchange_weak(known, item + 1);
#endif
}

}  // namespace parashard::kernels
