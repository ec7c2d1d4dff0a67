#include <vector>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {

Comparisons BenchManyTables(const std::string& parashard, const std::string& folder) {
  constexpr size_t kRounds = 5;
  PS_ASSIGN_OR_RETURN(const std::string python, PeersPython());
  std::vector<Comparison> rows;
  for (const std::string rule : {"Adagrad", "SGD"}) {
    // Each round gives parashard's time, and then PyTorch's.
    PS_ASSIGN_OR_RETURN(
        const std::vector<double> times,
        RunForFigures(
            {parashard, "launch", "--server_num=1", "--trainer_num=1", "--log_dir", folder, python,
             "-B", "tools/bench/training/many_tables.py", rule, absl::StrCat(kRounds)},
            2 * kRounds));
    Rounds rounds;
    for (size_t round = 0; round < kRounds; ++round) {
      rounds.ours.push_back(times[2 * round]);
      rounds.theirs.push_back(times[2 * round + 1]);
    }
    rows.push_back(rounds.Compare("many-tables", rule + ", ms a step", "PyTorch"));
  }
  return rows;
}

}  // namespace parashard
