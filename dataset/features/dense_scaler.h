#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "dataset/schema/samples.h"

namespace parashard {

inline double SignedLog(double value) { return std::copysign(std::log1p(std::abs(value)), value); }

// Normalizes dense features: takes the signed logarithm, standardizes it to a z-score, and clips
// that. The formula is part of the checkpoint format.
struct DenseScaler {
  // No scaled value goes beyond this many deviations, in training either.
  static constexpr float kLimit = 10;

  // For each column: the number of values in `blocks`, the sum of their logarithms, and the sum of
  // the squares of those. The moments of several datasets can be added.
  static std::vector<double> Moments(std::span<const Samples> blocks, size_t columns);
  // Its ranges hold only 0 until they are widened.
  static DenseScaler FromMoments(std::span<const double> moments);

  // Scales the dense values in place. An absent one becomes 0, which has no effect on a model.
  void Apply(Samples& samples) const;

  // These take scaled values, as [samples, columns]. Training widens the ranges to cover what it
  // learns from, and scoring clips to them, so that a model never extrapolates.
  void Widen(std::span<const float> dense);
  void Clip(std::span<float> dense) const;

  std::vector<double> means;
  std::vector<double> deviations;
  // Each column's range. Both are empty in a model begun in format 1, which clips nothing.
  std::vector<float> lows;
  std::vector<float> highs;
};

}  // namespace parashard
