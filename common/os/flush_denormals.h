#pragma once

#include <pmmintrin.h>

namespace parashard {

// While it lives, this thread treats denormal floats as zero. A value that decays step after
// step ends up among them, where arithmetic is a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  const unsigned saved_ = _mm_getcsr();
};

}  // namespace parashard
