#include "table/optimizer/optimizer.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace parashard {

Optimizer Optimizer::Default(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kSgd:
      break;
    case OptimizerKind::kAdagrad:
    case OptimizerKind::kRowwiseAdagrad:
      return {.kind = kind, .lr = 0.01, .eps = 1e-10};
    case OptimizerKind::kAdam:
      return {.kind = kind, .lr = 1e-3, .eps = 1e-8, .beta1 = 0.9, .beta2 = 0.999};
    case OptimizerKind::kFtrl:
      return {.kind = kind, .lr = 0.1, .beta = 1};
    case OptimizerKind::kPaddleAdagrad:
    case OptimizerKind::kPaddleStdAdagrad:
      return {.kind = kind, .lr = 0.05, .initial_accumulator_value = 3};
  }
  return {};
}

std::optional<Optimizer::BadSetting> Optimizer::FindBadSetting() const {
  if (static_cast<size_t>(kind) >= std::size(kOptimizerNames))
    return BadSetting{"type", "is unknown"};
  constexpr double kLargest = 1e12;
  for (const auto& [name, value] : {std::pair{"lr", lr},
                                    {"weight_decay", weight_decay},
                                    {"eps", eps},
                                    {"initial_accumulator_value", initial_accumulator_value},
                                    {"beta", beta},
                                    {"l1", l1},
                                    {"l2", l2}}) {
    const bool in_range = value >= 0 && value <= kLargest;
    if (!in_range)
      return BadSetting{name, absl::StrCat("must be from 0 to ", kLargest, ", not ", value)};
  }
  for (const double value : {beta1, beta2}) {
    const bool in_range = value >= 0 && value < 1;
    if (!in_range)
      return BadSetting{"betas", absl::StrCat("must be at least 0 and below 1, not ", value)};
  }
  if (decouples_decay && kind != OptimizerKind::kAdam) {
    return BadSetting{"weight_decay", "can be decoupled only in adam"};
  }
  // These keep every divisor of the rules above zero in single precision.
  constexpr double kSmallest = 1e-20;
  if (kind == OptimizerKind::kFtrl) {
    if (lr < kSmallest) return BadSetting{"lr", "must be above 0 for ftrl"};
    if (beta + l2 + initial_accumulator_value < kSmallest) {
      return BadSetting{"beta", "must be above 0 when l2 and initial_accumulator_value are 0"};
    }
  } else if (is_paddles()) {
    if (initial_accumulator_value < kSmallest)
      return BadSetting{"initial_accumulator_value", "must be above 0"};
  } else if (kind == OptimizerKind::kAdam) {
    // Its state starts at zero, whatever initial_accumulator_value is.
    if (eps < kSmallest) return BadSetting{"eps", "must be above 0 for adam"};
  } else if (kind != OptimizerKind::kSgd && eps + initial_accumulator_value < kSmallest) {
    return BadSetting{"eps", "must be above 0"};
  }
  return std::nullopt;
}

absl::Status Optimizer::Validate() const {
  const std::optional<BadSetting> bad = FindBadSetting();
  return bad ? Invalid(bad->name, " ", bad->problem) : absl::OkStatus();
}

RuleConstants Optimizer::Constants() const {
  RuleConstants c{.kind = kind, .exact = {lr, beta1, beta2}};
  c.lr = lr;
  c.weight_decay = decouples_decay ? 0 : weight_decay;
  c.decay_factor = decouples_decay ? 1 - lr * weight_decay : 1;
  c.eps = eps;
  c.initial_accumulator = initial_accumulator_value;
  c.beta1_complement = 1 - beta1;
  c.beta2 = beta2;
  c.beta2_complement = 1 - beta2;
  c.beta = beta;
  c.l1 = l1;
  c.l2 = l2;
  return c;
}

size_t Optimizer::StateSize(size_t dim) const {
  switch (kind) {
    case OptimizerKind::kSgd:
      break;
    case OptimizerKind::kAdagrad:
    case OptimizerKind::kPaddleStdAdagrad:
      return dim;
    case OptimizerKind::kPaddleAdagrad:
      return 2;
    case OptimizerKind::kRowwiseAdagrad:
      return 1;
    case OptimizerKind::kAdam:
      return 2 * dim + 1;
    case OptimizerKind::kFtrl:
      return 2 * dim;
  }
  return 0;
}

void Optimizer::AcceptWeights(size_t dim, float* row) const {
  // FTRL computes the weights from its z, and a z of 0 from the weights.
  if (kind == OptimizerKind::kFtrl) std::fill_n(row + 2 * dim, dim, 0.0F);
}

std::string Describe(const Optimizer& optimizer) {
  std::string text = absl::StrCat(kOptimizerNames[static_cast<size_t>(optimizer.kind)],
                                  optimizer.decouples_decay ? "w(" : "(");
  const char* comma = "";
  for (const auto& [name, value] :
       {std::pair{"weight_decay", optimizer.weight_decay},
        {"eps", optimizer.eps},
        {"initial_accumulator_value", optimizer.initial_accumulator_value},
        {"beta1", optimizer.beta1},
        {"beta2", optimizer.beta2},
        {"beta", optimizer.beta},
        {"l1", optimizer.l1},
        {"l2", optimizer.l2}}) {
    if (value != 0) absl::StrAppend(&text, std::exchange(comma, ", "), name, "=", value);
  }
  return text + ")";
}

}  // namespace parashard
