#pragma once

// Include before Highway. Leaves SSE2 and AVX2. The sets in between add nothing for float
// arithmetic, and rows are too short to gain from AVX-512, which slows some processors' clocks.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
