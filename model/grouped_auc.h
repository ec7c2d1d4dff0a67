#pragma once

#include <span>

#include "common/hash.h"

namespace parashard {

// The mean of each group's own AUC, by the weight of its samples. A group whose labels are all
// alike has none. These sums add up over disjoint sets of groups.
struct GroupedAuc {
  struct Sample {
    Key group;
    float output;
    float signed_weight;  // Below 0 for a negative.
  };

  // Reorders `samples`.
  static GroupedAuc Of(std::span<Sample> samples);

  double weighted_sum = 0;
  double weight = 0;
};

}  // namespace parashard
