#include <string>
#include <vector>

#include "tools/bench/harness/benchmarks.h"
#include "tools/bench/harness/figures.h"

namespace parashard {

Comparisons BenchLr(const std::string& parashard, const std::string& folder) {
  constexpr int kRounds = 5;
  // A time counts only for a model that is about as good as the peer's.
  constexpr double kLossTolerance = 0.003;
  PS_ASSIGN_OR_RETURN(const std::string python, PeersPython("VOWPALWABBIT"));
  const auto run = [&](const std::string& action, size_t figures) {
    return RunForFigures({python, "-B", "tools/bench/training/lr.py", folder, action, parashard},
                         figures);
  };
  PS_RETURN_IF_ERROR(run("write", 0).status());
  Rounds rates;
  Rounds losses;
  for (int round = 0; round < kRounds; ++round) {
    PS_ASSIGN_OR_RETURN(const std::vector<double> ours, run("parashard", 2));
    PS_ASSIGN_OR_RETURN(const std::vector<double> theirs, run("vowpalwabbit", 2));
    if (ours[1] > theirs[1] + kLossTolerance)
      return absl::DataLossError("parashard has learnt less than Vowpal Wabbit");
    rates.ours.push_back(ours[0] / 1000);
    rates.theirs.push_back(theirs[0] / 1000);
    losses.ours.push_back(ours[1]);
    losses.theirs.push_back(theirs[1]);
  }
  return std::vector{rates.Compare("lr", "thousand rows/s", "Vowpal Wabbit"),
                     losses.Compare("lr", "progressive log loss", "Vowpal Wabbit")};
}

}  // namespace parashard
