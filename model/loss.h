#pragma once

#include <algorithm>
#include <cmath>

#include "model/spec.h"

namespace parashard {

// What a model's raw output means: a probability, or the value itself.
inline double Score(Loss loss, double output) {
  return loss == Loss::kLogistic ? 1 / (1 + std::exp(-output)) : output;
}

inline double LossOf(Loss loss, double output, double label) {
  if (loss == Loss::kSquared) return (output - label) * (output - label);
  return std::max(output, 0.0) - output * label + std::log1p(std::exp(-std::abs(output)));
}

// The derivative of LossOf by the output.
inline double LossGradient(Loss loss, double output, double label) {
  return (Score(loss, output) - label) * (loss == Loss::kSquared ? 2 : 1);
}

}  // namespace parashard
