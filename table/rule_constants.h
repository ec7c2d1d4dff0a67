#pragma once

#include <cmath>
#include <cstdint>

#include "table/spec.h"

namespace parashard {

// An optimizer's settings in the single precision that the rules compute in.
struct RuleConstants {
  explicit RuleConstants(const Optimizer& o)
      : lr(o.lr),
        weight_decay(o.weight_decay),
        eps(o.eps),
        initial_accumulator(o.initial_accumulator_value),
        beta1_complement(1 - o.beta1),
        beta2(o.beta2),
        beta2_complement(1 - o.beta2),
        beta(o.beta),
        l1(o.l1),
        l2(o.l2) {}

  float lr, weight_decay, eps, initial_accumulator;
  float beta1_complement, beta2, beta2_complement;
  float beta, l1, l2;
};

// Adam's bias corrections at one step count.
struct AdamStep {
  AdamStep(const Optimizer& o, float count)
      : count(count),
        step_size(o.lr / (1 - Power(o.beta1, count))),
        root_correction(std::sqrt(1 - Power(o.beta2, count))) {}

  // By squaring, as std::pow may round differently from one machine to the next.
  static double Power(double base, float exponent) {
    double result = 1;
    for (auto n = static_cast<uint64_t>(exponent); n > 0; n /= 2) {
      if (n % 2 == 1) result *= base;
      base *= base;
    }
    return result;
  }

  float count;
  float step_size;
  float root_correction;
};

}  // namespace parashard
