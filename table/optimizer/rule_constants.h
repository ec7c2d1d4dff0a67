#pragma once

#include <cmath>
#include <cstdint>

#include "common/host_device.h"

namespace parashard {

// The numbers of these enumerators are stored in checkpoints.
enum class OptimizerKind : uint8_t {
  kSgd,
  kAdagrad,
  kRowwiseAdagrad,
  kAdam,
  kFtrl,
  kPaddleAdagrad,
  kPaddleStdAdagrad
};

// An optimizer's settings in the single precision that the rules compute in.
struct RuleConstants {
  OptimizerKind kind;
  struct {
    double lr, beta1, beta2;
  } exact;  // For Adam's bias corrections.
  float lr, weight_decay, eps, initial_accumulator;
  float beta1_complement, beta2, beta2_complement;
  float beta, l1, l2;
  float decay_factor;  // What AdamW multiplies the weights by. 1 for Adam.
};

// Adam's bias corrections at one step count.
struct AdamStep {
  PS_HOST_DEVICE static AdamStep At(const RuleConstants& c, float count) {
    return {count, static_cast<float>(c.exact.lr / (1 - Power(c.exact.beta1, count))),
            static_cast<float>(std::sqrt(1 - Power(c.exact.beta2, count)))};
  }

  // By squaring, as std::pow may round differently from one machine to the next.
  PS_HOST_DEVICE static double Power(double base, float exponent) {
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
