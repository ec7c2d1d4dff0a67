#pragma once

#include <bit>
#include <cstdint>

#include "common/random.h"

namespace parashard {

// The seed of every random draw for one key of a table.
constexpr uint64_t KeySeed(uint64_t table_seed, Key key) { return Mix(key ^ table_seed); }

// Feature admission: when a key gets its row. Until then the key is a candidate, whose pushes are
// counted but not applied.
struct Admission {
  // Shows are floats, which count exactly up to here.
  static constexpr uint32_t kMaxCount = 1 << 24;

  // `shows` is the key's total, including the current push. `seed` is the key's KeySeed.
  constexpr bool Admits(uint64_t seed, float shows) const {
    if (shows < count) return false;
    return probability == 1 ||
           Random(Mix(seed ^ std::bit_cast<uint32_t>(shows))).Uniform() < probability;
  }

  bool operator==(const Admission&) const = default;

  uint32_t count = 0;      // The shows that it needs.
  double probability = 1;  // Its chance at each push from then on.
};

}  // namespace parashard
