#include "gpu/cuda/failure.h"

#include <cstdarg>
#include <cstdio>

namespace parashard::cuda {

Failure Fail(const char* format, ...) {
  // With no destructor, it also serves while the process exits.
  thread_local char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return message;
}

Failure Check(const char* call, cudaError_t result) {
  if (result == cudaSuccess) return nullptr;
  cudaGetLastError();  // Clears it, or the next launch would get the blame.
  return {Fail("%s: %s", call, cudaGetErrorString(result)).message,
          /*is_out_of_memory=*/result == cudaErrorMemoryAllocation};
}

}  // namespace parashard::cuda
