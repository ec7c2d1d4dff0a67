#pragma once

#include <cmath>
#include <vector>

#include "table/spec.h"

namespace parashard {

// One row under the published formulas, in double precision.
struct ReferenceRow {
  void Step(std::vector<double> g) {
    ++steps;
    double mean_square = 0;
    for (size_t k = 0; k < w.size(); ++k) {
      g[k] += o.weight_decay * w[k];
      mean_square += g[k] * g[k] / w.size();
    }
    for (size_t k = 0; k < w.size(); ++k) {
      if (o.kind == OptimizerKind::kSgd) {
        w[k] -= o.lr * g[k];
      } else if (o.kind == OptimizerKind::kAdam) {
        m[k] = o.beta1 * m[k] + (1 - o.beta1) * g[k];
        n[k] = o.beta2 * n[k] + (1 - o.beta2) * g[k] * g[k];
        w[k] -= o.lr * m[k] / (1 - std::pow(o.beta1, steps)) /
                (std::sqrt(n[k] / (1 - std::pow(o.beta2, steps))) + o.eps);
      } else if (o.is_paddles()) {
        // Here n is Paddle's initial_g2sum plus its g2sum.
        w[k] -= o.lr * g[k] * std::sqrt(o.initial_accumulator_value / n[k]);
        const bool is_shared = o.kind == OptimizerKind::kPaddleAdagrad && k > 0;
        n[k] += is_shared ? (mean_square * w.size() - g[0] * g[0]) / (w.size() - 1) : g[k] * g[k];
      } else if (o.kind == OptimizerKind::kFtrl) {
        const double sigma = (std::sqrt(n[k] + g[k] * g[k]) - std::sqrt(n[k])) / o.lr;
        if (steps == 1)
          m[k] = -w[k] * ((o.beta + std::sqrt(n[k])) / o.lr + o.l2) - std::copysign(o.l1, w[k]);
        m[k] += g[k] - sigma * w[k];
        n[k] += g[k] * g[k];
        w[k] = std::abs(m[k]) <= o.l1 ? 0
                                      : -(m[k] - std::copysign(o.l1, m[k])) /
                                            ((o.beta + std::sqrt(n[k])) / o.lr + o.l2);
      } else {
        n[k] += o.kind == OptimizerKind::kAdagrad ? g[k] * g[k] : mean_square;
        w[k] -= o.lr * g[k] / (std::sqrt(n[k]) + o.eps);
      }
    }
  }

  Optimizer o;
  std::vector<double> w;
  std::vector<double> n = std::vector<double>(w.size(), o.initial_accumulator_value);
  std::vector<double> m = std::vector<double>(w.size());
  int steps = 0;
};

inline Optimizer WithEverySetting(OptimizerKind kind) {
  Optimizer optimizer = Optimizer::Default(kind);
  optimizer.lr = 0.1;
  if (kind != OptimizerKind::kFtrl) optimizer.weight_decay = 0.05;
  if (kind != OptimizerKind::kAdam) optimizer.initial_accumulator_value = 0.5;
  optimizer.eps = 0.01;
  optimizer.l1 = 0.8;
  optimizer.l2 = 0.3;
  return optimizer;
}

}  // namespace parashard
