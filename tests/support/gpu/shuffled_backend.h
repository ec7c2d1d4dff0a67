#pragma once

#include "common/random.h"
#include "gpu/device/host_backend.h"

namespace parashard {

// Runs a kernel's calls in a random order, under AddressSanitizer, and traps an access that a GPU
// would find misaligned. New memory holds NaNs.
class ShuffledBackend : public HostBackend {
 public:
  explicit ShuffledBackend(uint64_t seed) : random_(seed) {}

  Failure Allocate(size_t bytes, void*& memory) override;

 private:
  void Run(size_t kernel, const void* body, Grid grid) override;

  Random random_;
};

}  // namespace parashard
