#pragma once

#include <cstdint>
#include <string>

#include "common/status.h"

namespace parashard {

// The numbers of these enumerators are stored in checkpoints.
enum class InitializerKind : uint8_t { kZeros, kUniform, kNormal };

// The distribution of a new row's weights.
struct Initializer {
  static Initializer Zeros() { return {}; }
  static Initializer Uniform(float low, float high, uint64_t seed) {
    return {InitializerKind::kUniform, low, high, seed};
  }
  static Initializer Normal(float mean, float stddev, uint64_t seed) {
    return {InitializerKind::kNormal, mean, stddev, seed};
  }
  absl::Status Validate() const;
  bool operator==(const Initializer&) const = default;

  InitializerKind kind = InitializerKind::kZeros;
  float a = 0;  // The low end, or the mean.
  float b = 0;  // The high end, or the standard deviation.
  uint64_t seed = 0;
};

std::string Describe(const Initializer& initializer);

}  // namespace parashard
