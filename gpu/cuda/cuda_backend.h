#pragma once

#include "gpu/cuda/context.h"

namespace parashard::cuda {

Failure NewBackend(const Context& context, int ordinal, Backend*& backend);

}  // namespace parashard::cuda
