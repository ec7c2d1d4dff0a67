#pragma once

#include <cstdint>
#include <iostream>
#include <random>
#include <string>

#include "absl/strings/numbers.h"
#include "common/os/environment.h"
#include "tests/support/matchers.h"

namespace parashard {

inline constexpr char kSeedVariable[] = "PARASHARD_SIMULATION_SEED";

// The whole number in an environment variable, if it is set.
inline uint64_t NumberFromEnvironment(const std::string& name, uint64_t otherwise) {
  const std::string text = ProcessVariable(name);
  if (!text.empty() && !absl::SimpleAtoi(text, &otherwise))
    Must(Invalid(name, " must be a whole number, not ", text));
  return otherwise;
}

// Each run of a simulation draws a fresh base seed and prints it, unless the variable gives one.
inline uint64_t BaseSeed() {
  static const uint64_t seed = [] {
    const uint64_t chosen = NumberFromEnvironment(kSeedVariable, std::random_device()());
    std::cout << kSeedVariable << "=" << chosen << '\n' << std::flush;
    return chosen;
  }();
  return seed;
}

}  // namespace parashard
