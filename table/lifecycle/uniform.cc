#include "table/lifecycle/uniform.h"

#include "common/random.h"

// Highway compiles this file once for each instruction set, by including it again. Only AVX-512
// multiplies 64-bit lanes, so the sets are SSE2, and the AVX-512 of Ice Lake, Zen 4 and later.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "table/lifecycle/uniform.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

// A sanitizer's checks keep the loop below from being vectorized, which is no fault.
#pragma clang diagnostic ignored "-Wpass-failed"

HWY_BEFORE_NAMESPACE();
namespace parashard::HWY_NAMESPACE {
namespace {

// SplitMix64 is counter-based, so the compiler can make each draw in a lane of its own.
void FillUniformKernel(uint64_t seed, double low, double high, std::span<float> values) {
  constexpr int kLanes = HWY_MAX_BYTES == 64 ? 8 : 1;
#pragma clang loop vectorize_width(kLanes) interleave_count(1)
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = low + (high - low) * Random(seed + i * kGoldenRatio).Uniform();
}

}  // namespace
}  // namespace parashard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parashard {

HWY_EXPORT(FillUniformKernel);

void FillUniform(uint64_t seed, double low, double high, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(FillUniformKernel)(seed, low, high, values);
}

}  // namespace parashard
#endif
