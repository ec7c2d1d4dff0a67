#pragma once

// A kernel is a struct of plain values, whose call operator computes one lane of one item. A lane
// is one GPU thread, and each kernel's comment says what its items and lanes stand for. Calls share
// nothing and wait for nothing, so the same body runs on a GPU and, in any order, on the processor.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "common/hash.h"
#include "common/host_device.h"
#include "table/whole_row.h"

// Says how far nvcc unrolls the next loop. Left to itself, it trades away the threads that hide the
// wait for memory.
#ifdef __CUDA_ARCH__
#define PS_PRAGMA(text) _Pragma(#text)
#define PS_UNROLL(times) PS_PRAGMA(unroll times)
#else
#define PS_UNROLL(times)
#endif

namespace parashard::kernels {

// A cooperative kernel has one reduction across the lanes of an item. If `HasWork(item)`, each lane
// calls `Begin(item, lane)`, which returns a `Lane`. Each of the first `kTotals` of its `totals` is
// then summed over the lanes, and each lane calls `Finish(item, lane, its Lane)`.
template <typename Body>
concept Cooperative = requires { typename Body::Lane; };

// The lanes of such an item are a power of two, and at most a warp.
inline constexpr uint32_t kMostCooperatingLanes = 32;

// The row index that stands for the padding id.
inline constexpr uint32_t kNoIndex = UINT32_MAX;

// Four columns of a row, which a GPU moves in one access, like CUDA's float4.
struct alignas(16) Quad {
  PS_HOST_DEVICE void Add(const Quad& more) {
    for (int i = 0; i < 4; ++i) values[i] += more.values[i];
  }
  PS_HOST_DEVICE Quad Times(float factor) const {
    return {{factor * values[0], factor * values[1], factor * values[2], factor * values[3]}};
  }

  float values[4];
};

constexpr uint32_t QuadsOf(size_t columns) { return PaddedToFour(columns) / 4; }

PS_HOST_DEVICE inline bool IsWhole(const float* first, uint32_t count) {
  return count >= 4 && reinterpret_cast<uintptr_t>(first) % alignof(Quad) == 0;
}

// These two are for rows of users' tensors, which may lie anywhere. Those of the quad's columns
// that lie beyond `dim` read as zeros, and are not written.
PS_HOST_DEVICE inline Quad Load(const float* row, size_t column_stride, uint32_t dim,
                                uint32_t quad) {
  const float* first = row + 4 * quad * column_stride;
  const uint32_t count = dim - 4 * quad;
  if (column_stride == 1 && IsWhole(first, count)) return *reinterpret_cast<const Quad*>(first);
  Quad loaded{};
  for (uint32_t i = 0; i < 4; ++i) loaded.values[i] = i < count ? first[i * column_stride] : 0;
  return loaded;
}

PS_HOST_DEVICE inline void Store(const Quad& stored, float* row, uint32_t dim, uint32_t quad) {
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

// The first number in [low, high) that `is_before` is false for, or else `high`. It must be true
// for all before that one, and false for all after.
template <typename IsBefore>
PS_HOST_DEVICE uint32_t PartitionPoint(uint32_t low, uint32_t high, IsBefore is_before) {
  while (low < high) {
    const uint32_t middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The errors that kernels have found in one table's input. It lies in pinned memory, so the host
// reads it without a copy, and it starts as zeros. Of several errors of one kind, any one is kept.
struct Faults {
  uint64_t has_unknown_id;
  Key unknown_id;
  uint64_t bad_bag;       // A Pair of the bag and the number of ids.
  uint64_t may_overflow;  // Whether a sum of gradients or of clicks could be out of range.
  uint64_t bad_sum;       // A Pair of the sum's place and its row's index.
  uint64_t bad_row;       // A Pair of its index and 0.
};

// Two numbers below 2^31 in one word, which is not 0.
struct Pair {
  static constexpr Pair Of(uint64_t word) {
    return {static_cast<uint32_t>((word >> 32) - 1), static_cast<uint32_t>(word)};
  }
  constexpr uint64_t word() const { return (uint64_t{first} + 1) << 32 | second; }

  uint32_t first;
  uint32_t second;
};

// Many lanes may report to one place at once.
PS_HOST_DEVICE inline void Report(uint64_t& place, uint64_t value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile uint64_t*>(&place) = value;
#else
  std::atomic_ref(place).store(value, std::memory_order_relaxed);
#endif
}

PS_HOST_DEVICE inline void AtomicMax(uint32_t& place, uint32_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(&place, value);
#else
  const std::atomic_ref shared(place);
  for (uint32_t known = shared.load(); known < value;) shared.compare_exchange_weak(known, value);
#endif
}

}  // namespace parashard::kernels
