#pragma once

// The one symbol that the CUDA library exports.

#include "gpu/device/backend.h"

namespace parashard {

enum class OpenResult { kDone, kNoGpu, kBadOrdinal, kFailed };

// Gives a `backend` that the caller deletes, or else a `failure`.
extern "C" OpenResult ParashardOpenCuda(int ordinal, Backend** backend, Failure* failure);

}  // namespace parashard
