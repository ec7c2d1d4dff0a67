#pragma once

#include <vector>

#include "common/random.h"
#include "tools/bench/harness/comparison.h"
#include "tools/bench/table/table_system.h"

namespace parashard {

// Steps on the benchmarks' table: each pulls some keys, pushes them and waits.
class Workload {
 public:
  static constexpr size_t kRows = 10'000'000;
  static constexpr size_t kKeysPerStep = 16'384;

  enum class Draw { kUniform, kZipf };

  // The key of a row. They are distinct, and spread over all 64 bits.
  static Key KeyNumber(size_t row) { return Mix(row * 3 + 1); }

  explicit Workload(Draw draw, size_t rows = kRows);

  // Creates all rows, in steps of new keys. Returns the time of the slowest step.
  absl::StatusOr<Seconds> Fill(TableSystem& system);

  // Measures the two systems in alternating rounds, in millions of keys a second. Background work
  // that a server does after its round counts against it.
  absl::StatusOr<Rounds> RunAlternately(TableSystem& ours, TableSystem& theirs, size_t rounds,
                                        size_t steps);

  // Draws the keys of that many steps, which Run then takes.
  void DrawKeys(size_t steps);
  absl::Status Run(TableSystem& system);

  // Calls Run, and returns the rate as RunAlternately measures it.
  absl::StatusOr<double> Measure(TableSystem& system);

  // Returns the microseconds of `pulls` pulls of `keys` drawn keys each, in ascending order.
  absl::StatusOr<std::vector<double>> TimePulls(TableSystem& system, size_t pulls, size_t keys);

  // A rate counts only if both did the same work. Fails unless `fraction` of some rows' weights are
  // within `tolerance`.
  absl::Status CheckSameRows(TableSystem& ours, TableSystem& theirs, double fraction,
                             float tolerance);

 private:
  size_t DrawRank();

  const Draw draw_;
  const size_t rows_;
  Random random_{1};
  std::vector<Key> keys_;
  std::vector<float> gradients_ = std::vector<float>(kKeysPerStep * kBenchDim);
  std::vector<float> weights_ = std::vector<float>(kKeysPerStep * kBenchDim);
};

}  // namespace parashard
