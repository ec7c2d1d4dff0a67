#pragma once

#include <memory>

#include "gpu/cuda/context.h"
#include "gpu/nccl/links.h"

namespace parashard::cuda {

// Marks are set in whichever stream `compute_stream` holds at the time.
std::unique_ptr<Links> NewLinks(const Context& context, const cudaStream_t& compute_stream);

}  // namespace parashard::cuda
