#pragma once

#include <string>

#include "tools/bench/comparison.h"

namespace parashard {

// The rates of saving, loading and recovering. docs/benchmarks.md gives the method.
Comparisons BenchCheckpoint(const std::string& parashard, const std::string& folder);

}  // namespace parashard
