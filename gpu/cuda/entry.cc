#include <dlfcn.h>

#include <algorithm>

#include "gpu/cuda/cuda_backend.h"
#include "gpu/cuda/entry_point.h"

namespace parashard::cuda {
namespace {

// A driver runs code of any release within its major one, but takes more than 4 KB of a kernel's
// parameters only from 12.1 on.
Failure CheckDriverVersion() {
  constexpr int kOldest = 12010;
  constexpr int kNeeded = std::max(kOldest, CUDART_VERSION / 1000 * 1000);
  int driver = 0;
  PS_RETURN_IF_FAILED(PS_CUDA(cudaDriverGetVersion, &driver));
  if (driver >= kNeeded) return nullptr;
  return Fail("this parashard was built with CUDA " PARASHARD_CUDA_RELEASE
              " and needs an NVIDIA driver for %d.%d or later, but this one is for %d.%d%s",
              kNeeded / 1000, kNeeded % 1000 / 10, driver / 1000, driver % 1000 / 10,
              driver >= kOldest ? ". The wheel of `./dev wheel` runs on it" : "");
}

OpenResult Open(int ordinal, Backend*& backend, Failure& failure) {
  const auto refuse = [&](OpenResult why, Failure message) {
    failure = message;
    return why;
  };
  // The runtime gives one error for a driver that is missing and one that is old.
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr)
    return refuse(OpenResult::kNoGpu, Fail("there is no NVIDIA driver: %s", dlerror()));
  int count = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted == cudaErrorStubLibrary) {
    return refuse(OpenResult::kNoGpu,
                  "there is no NVIDIA driver: libcuda.so.1 is the toolkit's stub");
  }
  if (counted == cudaErrorNoDevice || (counted == cudaSuccess && count == 0)) {
    return refuse(OpenResult::kNoGpu, "the NVIDIA driver finds no GPU that this process may use");
  }
  if (const Failure old = CheckDriverVersion()) return refuse(OpenResult::kFailed, old);
  if (counted != cudaSuccess)
    return refuse(OpenResult::kFailed, Check("cudaGetDeviceCount", counted));
  if (ordinal < 0 || ordinal >= count) {
    return refuse(OpenResult::kBadOrdinal,
                  Fail("there is no GPU %d: the GPUs go from 0 to %d", ordinal, count - 1));
  }
  Context context;
  failure = context.Open(driver, ordinal);
  if (failure == nullptr) failure = NewBackend(context, ordinal, backend);
  return failure == nullptr ? OpenResult::kDone : OpenResult::kFailed;
}

}  // namespace
}  // namespace parashard::cuda

namespace parashard {

OpenResult ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure) {
  return cuda::Open(ordinal, *backend, *failure);
}

}  // namespace parashard
