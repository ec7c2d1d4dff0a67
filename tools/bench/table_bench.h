#pragma once

#include <string>
#include <vector>

#include "common/status.h"

namespace parashard {

// One figure of parashard's, beside its peer's from the same run.
struct Comparison {
  std::string benchmark;
  std::string unit;
  double ours;
  std::string peer;
  double theirs;
  double ratio;
};

// `table` and `memory`, which share their servers. docs/benchmarks.md gives the method.
absl::StatusOr<std::vector<Comparison>> BenchTables(const std::string& parashard);

}  // namespace parashard
