#include "tools/bench/sgemm_limit.h"

#include <algorithm>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/concurrency/thread_pool.h"
#include "common/os/cores.h"
#include "model/gemm.h"

namespace parashard {

double SgemmOperationsPerSecond() {
  // Matrices that fit a core's own cache give the highest rate.
  constexpr size_t kSide = 256;
  constexpr size_t kProducts = 5000;
  const int cores = UsableCores();
  ThreadPool pool(cores);
  const SteadyClock clock;
  const Seconds start = clock.Now();
  pool.ParallelFor(cores, [](size_t) {
    const Buffer memory = Buffer::Allocate<float>(3 * kSide * kSide);
    std::ranges::fill(memory.As<float>(), 0.5F);
    float* first = memory.As<float>().data();
    for (size_t i = 0; i < kProducts; ++i) {
      Multiply({first, kSide}, {first + kSide * kSide, kSide}, kSide, kSide, kSide,
               first + 2 * kSide * kSide);
    }
  });
  return 2.0 * kSide * kSide * kSide * kProducts * cores / (clock.Now() - start).count();
}

}  // namespace parashard
