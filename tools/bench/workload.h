#pragma once

#include <vector>

#include "common/random.h"
#include "tools/bench/comparison.h"
#include "tools/bench/table_system.h"

namespace parashard {

// Steps on the benchmarks' table: each pulls some keys, pushes them and waits.
class Workload {
 public:
  static constexpr size_t kRows = 10'000'000;
  static constexpr size_t kKeysPerStep = 16'384;

  enum class Draw { kUniform, kZipf };

  explicit Workload(Draw draw);

  absl::Status Fill(TableSystem& system) const;

  // Gives millions of keys a second. What a server still does after its turn counts against it.
  absl::StatusOr<Rounds> TakeTurns(TableSystem& ours, TableSystem& theirs, size_t rounds,
                                   size_t steps);

  // Draws the keys of that many steps, which Run then takes.
  void DrawKeys(size_t steps);
  absl::Status Run(TableSystem& system);

  // A rate counts only if both did the same work. Fails unless `fraction` of some rows' weights are
  // within `tolerance`.
  absl::Status CheckSameRows(TableSystem& ours, TableSystem& theirs, double fraction,
                             float tolerance);

 private:
  size_t DrawRank();
  absl::StatusOr<double> Measure(TableSystem& system);

  const Draw draw_;
  Random random_{1};
  std::vector<Key> keys_;
  std::vector<float> gradients_ = std::vector<float>(kKeysPerStep * kBenchDim);
  std::vector<float> weights_ = std::vector<float>(kKeysPerStep * kBenchDim);
};

}  // namespace parashard
