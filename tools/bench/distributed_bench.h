#pragma once

#include <string>

#include "tools/bench/comparison.h"

namespace parashard {

// RPC and all-reduce beside torch.distributed. Both run tools/bench/two_processes.py from the
// current folder, with the Python that PARASHARD_TORCH_PYTHON names.
Comparisons BenchRpc(const std::string& parashard, const std::string& folder);
Comparisons BenchAllReduce(const std::string& parashard, const std::string& folder);

}  // namespace parashard
