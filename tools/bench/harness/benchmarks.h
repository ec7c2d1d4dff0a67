#pragma once

// The benchmarks that main.cc lists. docs/benchmarks.md gives their methods. `parashard` is the
// program, and `folder` an empty one. They find their scripts from the repository's root, and each
// peer's Python in a variable such as PARASHARD_TORCH_PYTHON.

#include <string>

#include "tools/bench/harness/comparison.h"

namespace parashard {

// table/table_bench.cc: a table server beside a plain one and the limit, and its log and spill.
Comparisons BenchTable(const std::string& parashard, const std::string& folder);
Comparisons BenchMemory(const std::string& parashard, const std::string& folder);
Comparisons BenchLargeTable(const std::string& parashard, const std::string& folder);
Comparisons BenchLog(const std::string& parashard, const std::string& folder);
Comparisons BenchSpill(const std::string& parashard, const std::string& folder);
// table/stall_bench.cc: the longest pull during a snapshot and a shrink.
Comparisons BenchStall(const std::string& parashard, const std::string& folder);
// training/lr_bench.cc: logistic regression from text to a saved model, beside Vowpal Wabbit.
Comparisons BenchLr(const std::string& parashard, const std::string& folder);
// training/training_bench.cc: training beside PyTorch, FBGEMM and PaddlePaddle, and on larger
// clusters.
Comparisons BenchTrainDeep(const std::string& parashard, const std::string& folder);
Comparisons BenchTrainWide(const std::string& parashard, const std::string& folder);
Comparisons BenchTrainTorch(const std::string& parashard, const std::string& folder);
Comparisons BenchScale(const std::string& parashard, const std::string& folder);
// training/many_tables_bench.cc: a PyTorch model with 52 tables, beside the same in plain PyTorch.
Comparisons BenchManyTables(const std::string& parashard, const std::string& folder);
// table/checkpoint_bench.cc: saving, loading and recovering.
Comparisons BenchCheckpoint(const std::string& parashard, const std::string& folder);
// cluster/failover_bench.cc: the waits in a failover and a move, and what a second replica costs.
Comparisons BenchFailover(const std::string& parashard, const std::string& folder);
// data/data_bench.cc: parsing beside pyarrow, and the memory of datasets and of a follower.
Comparisons BenchLoad(const std::string& parashard, const std::string& folder);
Comparisons BenchFollow(const std::string& parashard, const std::string& folder);
// distributed/distributed_bench.cc: RPC and all-reduce beside torch.distributed.
Comparisons BenchRpc(const std::string& parashard, const std::string& folder);
Comparisons BenchAllReduce(const std::string& parashard, const std::string& folder);

}  // namespace parashard
