#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/status.h"
#include "table/optimizer/rule_constants.h"

namespace parashard {

inline constexpr std::string_view kOptimizerNames[] = {
    "sgd", "adagrad", "rowwise_adagrad", "adam", "ftrl", "paddle_adagrad", "paddle_std_adagrad"};

// The formulas are in optimizer_rules.inc. A rule ignores the fields that it does not name.
struct Optimizer {
  // A rule with its usual settings: PyTorch's, where it has the rule.
  static Optimizer Default(OptimizerKind kind);

  bool needs_rows() const {
    return kind == OptimizerKind::kRowwiseAdagrad || kind == OptimizerKind::kPaddleAdagrad;
  }
  bool is_paddles() const {
    return kind == OptimizerKind::kPaddleAdagrad || kind == OptimizerKind::kPaddleStdAdagrad;
  }

  // An error starts with the name of the field at fault.
  absl::Status Validate() const;
  RuleConstants Constants() const;
  // The floats of state that follow a row's `dim` weights.
  size_t StateSize(size_t dim) const;
  // Makes the rule go on from weights that something else has written to `row`.
  void AcceptWeights(size_t dim, float* row) const;
  bool operator==(const Optimizer&) const = default;

  OptimizerKind kind = OptimizerKind::kSgd;
  double lr = 1e-3;
  double weight_decay = 0;               // All but FTRL.
  double eps = 0;                        // Adam, and the Adagrads but for Paddle's.
  double initial_accumulator_value = 0;  // The Adagrads and FTRL.
  double beta1 = 0, beta2 = 0;           // Adam.
  double beta = 0, l1 = 0, l2 = 0;       // FTRL.
  bool decouples_decay = false;          // Adam, which this makes AdamW.
};

// Every setting but the learning rate, for messages.
std::string Describe(const Optimizer& optimizer);

}  // namespace parashard
