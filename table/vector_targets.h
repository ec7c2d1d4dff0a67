#pragma once

// Include before Highway. Leaves SSE2, AVX2 and AVX-512: the sets in between add nothing
// for float arithmetic, and each costs a compilation.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
