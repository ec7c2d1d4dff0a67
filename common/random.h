#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <span>
#include <utility>

#include "common/hash.h"

namespace parashard {

// SplitMix64. Unlike the standard distributions, it gives the same values with every
// compiler, which the initializers and the shuffles rely on.
class Random {
 public:
  constexpr explicit Random(uint64_t seed) : state_(seed) {}

  constexpr uint64_t Next() { return Mix(std::exchange(state_, state_ + kGoldenRatio)); }

  // In [0, bound).
  uint64_t Below(uint64_t bound) { return (static_cast<__uint128_t>(Next()) * bound) >> 64; }

  // In [0, 1).
  constexpr double Uniform() { return static_cast<double>(Next() >> 11) * 0x1p-53; }

  // Standard normal, by the cosine half of Box-Muller.
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

  template <typename T>
  void Shuffle(std::span<T> items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

 private:
  uint64_t state_;
};

// A nonzero number that no other process will draw. It has a source file to itself, so that a
// deterministic simulation can link its own.
uint64_t UniqueId();

}  // namespace parashard
