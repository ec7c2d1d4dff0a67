#pragma once

#include <span>

#include "common/hash.h"

namespace parashard {

// Group AUC (GAUC): the mean of each group's own AUC, weighted by its samples. A group whose labels
// are all alike is left out. The two sums can be added over disjoint sets of groups.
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
