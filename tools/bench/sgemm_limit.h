#pragma once

namespace parashard {

// The peak rate of float matrix products, with each core working independently.
double SgemmOperationsPerSecond();

}  // namespace parashard
