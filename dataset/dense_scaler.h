#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "dataset/samples.h"

namespace parashard {

// Gives each dense value a signed logarithm, and standardizes that. The formula is part of the
// checkpoint format.
struct DenseScaler {
  // For each of `columns`: how many values `blocks` has, their logarithms' sum, and that of
  // their squares. The moments of several datasets add up.
  static std::vector<double> Moments(std::span<const Samples> blocks, size_t columns);
  static DenseScaler FromMoments(std::span<const double> moments);

  // Scales the dense values in place. An absent one becomes 0, which has no effect on a model.
  void Apply(Samples& samples) const;

  std::vector<double> means;
  std::vector<double> deviations;
};

}  // namespace parashard
