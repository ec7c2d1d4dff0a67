// Takes the CUDA library's place, with two GPUs whose memory is the host's. Their links reach no
// other process.

#include "gpu/cuda/entry_point.h"
#include "tests/support/gpu/fake_links.h"

namespace parashard {

OpenResult ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure) {
  if (ordinal > 1) {
    *failure = "there is no such GPU";
    return OpenResult::kBadOrdinal;
  }
  *backend = FakeLinks().NewBackend().release();
  return OpenResult::kDone;
}

}  // namespace parashard
