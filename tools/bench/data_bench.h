#pragma once

#include <string>

#include "tools/bench/comparison.h"

namespace parashard {

// Text into memory beside pyarrow, and how time and memory grow with size and with repetition.
Comparisons BenchLoad(const std::string& parashard, const std::string& folder);

// A follower's memory as it takes in versions.
Comparisons BenchFollow(const std::string& parashard, const std::string& folder);

}  // namespace parashard
