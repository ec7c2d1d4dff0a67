#include "gpu/cuda/entry.h"

#include <dlfcn.h>

#include "gpu/cuda/cuda_backend.h"

namespace parashard::cuda {
namespace {

Opening Open(int ordinal, Backend*& backend, Failure& failure) {
  const auto refuse = [&](Opening why, Failure message) {
    failure = message;
    return why;
  };
  // The runtime gives one error for a driver that is missing and one that is old.
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr)
    return refuse(Opening::kNoGpu, Fail("there is no NVIDIA driver: %s", dlerror()));
  int count = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted == cudaErrorStubLibrary) {
    return refuse(Opening::kNoGpu, "there is no NVIDIA driver: libcuda.so.1 is the toolkit's stub");
  }
  if (counted == cudaErrorNoDevice || (counted == cudaSuccess && count == 0)) {
    return refuse(Opening::kNoGpu, "the NVIDIA driver finds no GPU that this process may use");
  }
  if (counted == cudaErrorInsufficientDriver) {
    return refuse(Opening::kFailed,
                  Fail("the NVIDIA driver is too old for CUDA %d", CUDART_VERSION / 1000));
  }
  if (counted != cudaSuccess) return refuse(Opening::kFailed, Check("cudaGetDeviceCount", counted));
  if (ordinal < 0 || ordinal >= count) {
    return refuse(Opening::kBadOrdinal,
                  Fail("there is no GPU %d: the GPUs go from 0 to %d", ordinal, count - 1));
  }
  Context context;
  failure = context.Open(driver, ordinal);
  if (failure == nullptr) failure = NewBackend(context, ordinal, backend);
  return failure == nullptr ? Opening::kDone : Opening::kFailed;
}

}  // namespace
}  // namespace parashard::cuda

namespace parashard {

Opening ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure) {
  return cuda::Open(ordinal, *backend, *failure);
}

}  // namespace parashard
