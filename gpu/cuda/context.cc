#include "gpu/cuda/context.h"

namespace parashard::cuda {
namespace {

Failure CheckDriver(const char* call, CUresult result) {
  return result == CUDA_SUCCESS ? nullptr : Fail("%s: the driver gives error %d", call, result);
}

}  // namespace

Failure Context::Open(void* driver, int ordinal) {
  PS_RETURN_IF_FAILED(FindAll(driver, get_, set_));
  CUcontext callers = nullptr;
  PS_RETURN_IF_FAILED(Get(callers));
  // This makes the primary context current, and keeps it until the process exits.
  PS_RETURN_IF_FAILED(PS_CUDA(cudaSetDevice, ordinal));
  PS_RETURN_IF_FAILED(Get(own_));
  return Set(callers);
}

Failure Context::Get(CUcontext& context) const {
  return CheckDriver(get_.name, get_.call(&context));
}

Failure Context::Set(CUcontext context) const { return CheckDriver(set_.name, set_.call(context)); }

}  // namespace parashard::cuda
