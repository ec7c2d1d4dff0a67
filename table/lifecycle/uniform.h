#pragma once

#include <cstdint>
#include <span>

namespace parashard {

// Fills `values` with low + (high - low) * Uniform(), from the draws of Random(seed) in turn. This
// SIMD kernel picks its instruction set at run time, and gives the same bits with each.
void FillUniform(uint64_t seed, double low, double high, std::span<float> values);

}  // namespace parashard
