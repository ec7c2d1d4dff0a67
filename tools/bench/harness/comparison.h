#pragma once

#include <algorithm>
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

using Comparisons = absl::StatusOr<std::vector<Comparison>>;

// The measurements of alternating rounds. A comparison reports medians.
struct Rounds {
  static double Median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  }

  Comparison Compare(std::string benchmark, std::string unit, std::string peer) const {
    std::vector<double> ratios(ours.size());
    std::ranges::transform(ours, theirs, ratios.begin(), std::divides());
    return {std::move(benchmark), std::move(unit), Median(ours),
            std::move(peer),      Median(theirs),  Median(ratios)};
  }

  std::vector<double> ours;
  std::vector<double> theirs;
};

}  // namespace parashard
