#include <vector>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {
namespace {

// A scenario of failover.py that gives one time.
struct Wait {
  std::string scenario;
  std::string rows;
  std::string unit;
  double bound_ms;
};

}  // namespace

Comparisons BenchFailover(const std::string& parashard, const std::string& folder) {
  const auto run = [&](const std::string& scenario, const std::string& rows, size_t figures) {
    return RunForFigures(
        {"python", "tools/bench/cluster/failover.py", parashard, folder, scenario, rows}, figures);
  };
  std::vector<Comparison> rows;
  for (const Wait& wait : std::vector<Wait>{
           {"kill", "1000000", "ms after kill -9, 1M rows", 2000},
           {"kill", "20000000", "ms after kill -9, 20M rows", 2000},
           {"freeze", "1000000", "ms after a freeze", 10000},
           {"kill-coordinator", "1000000", "ms after kill -9 of the coordinator", 10000},
           {"freeze-coordinator", "1000000", "ms after a freeze of the coordinator", 10000},
           {"move", "10000000", "ms, a request in a move", 200},
           {"move-spilled", "10000000", "ms, a request in a move, spilled", 200}}) {
    PS_ASSIGN_OR_RETURN(const std::vector<double> seconds, run(wait.scenario, wait.rows, 1));
    rows.push_back(
        Rounds{{seconds[0] * 1e3}, {wait.bound_ms}}.Compare("failover", wait.unit, "the bound"));
  }
  // For pushes and then for pulls: two replicas, one, and the median of the rounds' ratios.
  PS_ASSIGN_OR_RETURN(const std::vector<double> cost, run("cost", "4000000", 6));
  rows.push_back(
      {"failover", "CPU ns a pushed key, 2 replicas", cost[0], "1 replica", cost[1], cost[2]});
  rows.push_back(
      {"failover", "CPU ns a pulled key, 2 replicas", cost[3], "1 replica", cost[4], cost[5]});
  return rows;
}

}  // namespace parashard
