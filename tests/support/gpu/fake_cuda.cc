// Takes the CUDA library's place, with two GPUs whose memory is the host's. Their links reach no
// other process.

#include "gpu/cuda/entry_point.h"
#include "tests/support/gpu/fake_links.h"

namespace parashard {

Opening ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure) {
  if (ordinal > 1) {
    *failure = "there is no such GPU";
    return Opening::kBadOrdinal;
  }
  *backend = FakeLinks().NewBackend().release();
  return Opening::kDone;
}

}  // namespace parashard
