#pragma once

#include <cuda_runtime_api.h>

#include "gpu/device/backend.h"

namespace parashard::cuda {

// No argument may be an earlier failure, as this overwrites it.
[[gnu::format(printf, 1, 2)]] Failure Fail(const char* format, ...);

Failure Check(const char* call, cudaError_t result);

}  // namespace parashard::cuda

#define PS_RETURN_IF_FAILED(expression)                                          \
  do {                                                                           \
    if (const ::parashard::Failure ps_failure = (expression)) return ps_failure; \
  } while (false)

// Calls a function of the CUDA runtime, and gives a failure that names it.
#define PS_CUDA(function, ...) ::parashard::cuda::Check(#function, function(__VA_ARGS__))
