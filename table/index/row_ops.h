#pragma once

#include <cstddef>
#include <cstring>

namespace parashard {

// Copies `count` floats. Rows are short, so this is inline where memcpy would be a call.
inline void CopyRow(const float* from, size_t count, float* to) {
  constexpr size_t kStep = 4;
  constexpr size_t kLongRow = 64;
  if (count < kStep || count > kLongRow) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  // The last step may overlap the one before.
  for (size_t i = 0; i + kStep < count; i += kStep) {
    std::memcpy(to + i, from + i, kStep * sizeof(float));
    asm("");  // Keeps the compiler from turning the loop back into a call.
  }
  std::memcpy(to + count - kStep, from + count - kStep, kStep * sizeof(float));
}

inline void AddToRow(const float* __restrict from, size_t count, float* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] += from[i];
}

inline void AddScaledToRow(const float* __restrict from, float scale, size_t count,
                           float* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

// Prefetches the first bytes of a row. The processor streams in the rest of a long one.
[[gnu::always_inline]] inline void PrefetchRow(const void* row, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kMaxBytes = 8 * kCacheLine;
  const char* first = static_cast<const char*>(row);
  const size_t size = bytes < kMaxBytes ? bytes : kMaxBytes;
  for (size_t offset = 0; offset < size; offset += kCacheLine) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + size - 1);
}

}  // namespace parashard
