#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tools/bench/plain_server.h"
#include "tools/bench/table_bench.h"
#include "tools/cli/allocator.h"

// Called by `./dev bench` as: bench --parashard PROGRAM [NAME]
int main(int argc, char** argv) {
  parashard::TuneAllocator();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{parashard::kPlainServerFlag})
    parashard::RunPlainServer();

  const std::string name = arguments.size() > 2 ? arguments[2] : "";
  if (arguments.size() < 2 || arguments.size() > 3 ||
      (!name.empty() && name != "table" && name != "memory")) {
    std::cerr << "usage: ./dev bench [table|memory]\n";
    return 2;
  }
  const auto results = parashard::BenchTables(arguments[1]);
  if (!results.ok()) {
    std::cerr << "bench: " << results.status().message() << '\n';
    return 1;
  }
  absl::PrintF("%-10s %-18s %10s  %-13s %8s %7s\n", "benchmark", "unit", "parashard", "peer",
               "peer's", "ratio");
  for (const parashard::Comparison& row : *results) {
    if (!name.empty() && name != row.benchmark) continue;
    absl::PrintF("%-10s %-18s %10.2f  %-13s %8.2f %7.2f\n", row.benchmark, row.unit, row.ours,
                 row.peer, row.theirs, row.ratio);
  }
  return 0;
}
