#include <limits>
#include <vector>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {
namespace {

struct Measure {
  std::string unit;
  double per_second;
};

struct Experiment {
  std::string benchmark;
  std::vector<Measure> measures;
  std::string peer;
  // The peer's figure is that of whichever is best.
  std::vector<std::string> peer_settings;
};

absl::StatusOr<std::vector<double>> RunRound(const std::string& parashard,
                                             const std::string& folder,
                                             const Experiment& experiment,
                                             const std::string& system) {
  PS_ASSIGN_OR_RETURN(const std::string python, PeersPython());
  return RunForFigures({parashard, "launch", "--nproc_per_node=2", "--log_dir", folder, python,
                        "tools/bench/distributed/two_processes.py", experiment.benchmark, system},
                       experiment.measures.size());
}

Comparisons Run(const std::string& parashard, const std::string& folder,
                const Experiment& experiment) {
  constexpr int kRounds = 5;
  std::vector<Rounds> rounds(experiment.measures.size());
  for (int round = 0; round < kRounds; ++round) {
    PS_ASSIGN_OR_RETURN(const auto ours, RunRound(parashard, folder, experiment, "parashard"));
    std::vector<double> best(ours.size(), std::numeric_limits<double>::infinity());
    for (const std::string& system : experiment.peer_settings) {
      PS_ASSIGN_OR_RETURN(const auto theirs, RunRound(parashard, folder, experiment, system));
      std::ranges::transform(best, theirs, best.begin(), std::ranges::min);
    }
    for (size_t i = 0; i < rounds.size(); ++i) {
      rounds[i].ours.push_back(ours[i] * experiment.measures[i].per_second);
      rounds[i].theirs.push_back(best[i] * experiment.measures[i].per_second);
    }
  }
  std::vector<Comparison> rows;
  rows.reserve(rounds.size());
  for (size_t i = 0; i < rounds.size(); ++i) {
    rows.push_back(
        rounds[i].Compare(experiment.benchmark, experiment.measures[i].unit, experiment.peer));
  }
  return rows;
}

}  // namespace

Comparisons BenchRpc(const std::string& parashard, const std::string& folder) {
  return Run(parashard, folder,
             {"rpc",
              {{"us a small call", 1e6}, {"ms an 8 MB echo", 1e3}},
              "torch.rpc",
              {"torch", "torch-uv"}});
}

Comparisons BenchAllReduce(const std::string& parashard, const std::string& folder) {
  return Run(parashard, folder,
             {"allreduce",
              {{"us for 4 KiB", 1e6}, {"ms for 1 MiB", 1e3}, {"ms for 64 MiB", 1e3}},
              "Gloo",
              {"torch"}});
}

}  // namespace parashard
