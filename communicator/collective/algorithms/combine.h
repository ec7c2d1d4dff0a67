#pragma once

#include <span>

#include "communicator/collective/tensor.h"

namespace parashard {

// Reduces `inputs`, in their order, into `output`. All have one size, and `output` may be one of
// them. The 16-bit types are reduced as float32 and rounded once.
void Combine(DataType type, ReduceOp op, std::span<const Buffer> inputs, const Buffer& output);

}  // namespace parashard
