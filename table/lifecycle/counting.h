#pragma once

// Adds to a key's counts, which are floats. Rounded to nearest, a total of 2^24 would never again
// grow by one. So a large total is rounded stochastically: up or down, with the chances that make
// it right on average. The draws come from the caller's seed, so that a replay gives the same bits.

#include <bit>
#include <cstdint>

#include "common/hash.h"
#include "common/host_device.h"

namespace parashard {

// Below this many shows, plain addition is exact for whole numbers and close for fractions.
inline constexpr float kManyShows = 1 << 16;

// `total` and `more` must not be negative. With one `seed` for both, clicks stay within shows.
PS_HOST_DEVICE inline float AddToCount(float total, float more, uint64_t seed) {
  constexpr float kLastExact = 1 << 24;
  const bool is_whole = more < kLastExact && more == static_cast<float>(static_cast<int32_t>(more));
  if (is_whole && total + more < kLastExact) return total + more;
  // A random number is added to the bits that a float lacks, which are then dropped.
  constexpr uint64_t kExtraBits = (uint64_t{1} << 29) - 1;
  const auto sum = std::bit_cast<uint64_t>(static_cast<double>(total) + static_cast<double>(more));
  return static_cast<float>(std::bit_cast<double>((sum + (Mix(seed) & kExtraBits)) & ~kExtraBits));
}

}  // namespace parashard
