#pragma once

#include <cuda.h>

#include "gpu/cuda/vendor_library.h"

namespace parashard::cuda {

// A GPU's primary context, which PyTorch uses too. Copies are the same. Thread-safe once open.
//
// A thread's context is put back through the driver. cudaSetDevice cannot say "none", and would
// take memory on GPU 0 for a thread that had none.
class Context {
 public:
  // `driver` is libcuda, which the runtime has initialized.
  Failure Open(void* driver, int ordinal);

  // Gives the failure of `body()`, which runs with this GPU as the thread's current one.
  template <typename Body>
  Failure Run(Body body) const {
    CUcontext callers = nullptr;
    PS_RETURN_IF_FAILED(Get(callers));
    if (callers == own_) return body();
    PS_RETURN_IF_FAILED(Set(own_));
    const Failure failure = body();
    const Failure put_back = Set(callers);
    return failure != nullptr ? failure : put_back;
  }

 private:
  Failure Get(CUcontext& context) const;
  Failure Set(CUcontext context) const;

  PS_FUNCTION(get_, cuCtxGetCurrent);
  PS_FUNCTION(set_, cuCtxSetCurrent);
  CUcontext own_ = nullptr;
};

}  // namespace parashard::cuda
