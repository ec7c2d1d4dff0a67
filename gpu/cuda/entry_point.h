#pragma once

// The one symbol that the CUDA library exports.

#include "gpu/device/backend.h"

namespace parashard {

enum class Opening { kDone, kNoGpu, kBadOrdinal, kFailed };

// Gives a `backend` that the caller deletes, or else a `failure`.
extern "C" Opening ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure);

}  // namespace parashard
