#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "common/os/allocator.h"
#include "common/random.h"
#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/table/limit_server.h"
#include "tools/bench/table/plain_server.h"

namespace parashard {
namespace {

struct Benchmark {
  std::string name;
  Comparisons (*run)(const std::string& parashard, const std::string& folder);
};

absl::Status RunAndPrint(const Benchmark& benchmark, const std::string& parashard) {
  PosixFileSystem files;
  const std::string folder = std::filesystem::temp_directory_path() /
                             absl::StrCat("parashard-bench-", absl::Hex(UniqueId()));
  PS_RETURN_IF_ERROR(files.CreateFolder(folder).status());
  const absl::Cleanup remove_folder = [&] { files.Remove(folder).IgnoreError(); };
  PS_ASSIGN_OR_RETURN(const std::vector<Comparison> rows, benchmark.run(parashard, folder));
  for (const Comparison& row : rows) {
    std::cout << absl::StreamFormat("%-11s %-36s %9.4g  %-13s %8.4g %6.2f\n", row.benchmark,
                                    row.unit, row.ours, row.peer, row.theirs, row.ratio)
              << std::flush;
  }
  return absl::OkStatus();
}

// Called by `./dev bench` as: bench --parashard PROGRAM [NAME]
int Main(const std::vector<std::string>& arguments) {
  if (arguments.size() == 2 && arguments[0] == kPlainServerFlag) RunPlainServer(arguments[1]);
  if (arguments.size() == 2 && arguments[0] == kLimitServerFlag) RunLimitServer(arguments[1]);
  std::vector<Benchmark> benchmarks = {{"table", BenchTable},
                                       {"memory", BenchMemory},
                                       {"large-table", BenchLargeTable},
                                       {"lr", BenchLr},
                                       {"train-deep", BenchTrainDeep},
                                       {"train-wide", BenchTrainWide},
                                       {"train-torch", BenchTrainTorch},
                                       {"many-tables", BenchManyTables},
                                       {"scale", BenchScale},
                                       {"log", BenchLog},
                                       {"spill", BenchSpill},
                                       {"stall", BenchStall},
                                       {"checkpoint", BenchCheckpoint},
                                       {"failover", BenchFailover},
                                       {"load", BenchLoad},
                                       {"follow", BenchFollow},
                                       {"rpc", BenchRpc},
                                       {"allreduce", BenchAllReduce}};
  const std::string name = arguments.size() > 2 ? arguments[2] : "";
  std::string usage = "usage: ./dev bench [";
  for (const Benchmark& benchmark : benchmarks) absl::StrAppend(&usage, benchmark.name, "|");
  std::erase_if(benchmarks, [&](const Benchmark& benchmark) {
    return !name.empty() && benchmark.name != name;
  });
  if (arguments.size() < 2 || arguments.size() > 3 || benchmarks.empty()) {
    std::cerr << usage << "gpu]\n";
    return 2;
  }
  absl::PrintF("%-11s %-36s %9s  %-13s %8s %6s\n", "benchmark", "unit", "parashard", "peer",
               "peer's", "ratio");
  for (const Benchmark& benchmark : benchmarks) {
    if (const absl::Status ran = RunAndPrint(benchmark, arguments[1]); !ran.ok()) {
      std::cerr << "bench: " << ran.message() << '\n';
      return 1;
    }
  }
  return 0;
}

}  // namespace
}  // namespace parashard

int main(int argc, char** argv) {
  parashard::TuneAllocator();
  return parashard::Main({argv + 1, argv + argc});
}
