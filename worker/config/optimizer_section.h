#pragma once

#include "table/spec.h"
#include "worker/config/toml/section.h"

namespace parashard {

// [optimizer.sparse] and [optimizer.dense].
Optimizer ReadSparseOptimizer(Section section);
Optimizer ReadDenseOptimizer(Section section);

}  // namespace parashard
