#pragma once

// Limits on the input. They bound the memory and time that a corrupt or mistaken file can cost.

#include <cstddef>

namespace parashard {

inline constexpr size_t kMaxLineBytes = 64 << 20;
inline constexpr size_t kMaxSlots = 16384;  // Or columns.
// In one slot of one sample.
inline constexpr size_t kMaxIds = 1 << 20;
inline constexpr size_t kMaxDenseWidth = 65536;

}  // namespace parashard
