#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "common/status.h"
#include "table/optimizer/rule_constants.h"

namespace parashard {

inline constexpr std::string_view kOptimizerNames[] = {
    "sgd", "adagrad", "rowwise_adagrad", "adam", "ftrl", "paddle_adagrad", "paddle_std_adagrad"};

// The rule by which a table applies gradients, and its settings. A rule ignores the fields that are
// not marked for it.
//
// To add an optimizer:
// 1. Append it to OptimizerKind (rule_constants.h) and to kOptimizerNames. The number is stored.
// 2. Write its formula in optimizer_rules.inc, which servers and GPUs share.
// 3. Add its cases to optimizer.cc and, if its state is per row, to needs_rows. Check how
//    table/row_initializer.cc starts its state.
// 4. For servers, add a RowUpdater method and an entry of kLoops in kernels.cc.
// 5. For GPUs, extend VectorsOf in gpu/kernels/rows.h, UpdateRows in gpu/kernels/updates.h and the
//    list in gpu/kernels/all.h.
// 6. For job files, say which keys apply in worker/config/optimizer_section.cc.
// 7. For Python, add a class to python/parashard/_optim.py and optim.py, and to
//    tests/tables/surface.txt. python/parashard/torch/_optim/_rules.py maps PyTorch's optimizers.
// 8. Add the formula to tests/support/reference_row.h. The kernels' tests then cover it.
// 9. Document it, and its state's layout, wherever `git grep -il ftrl docs README.md` finds FTRL.
//    If it stands for one of PyTorch's, add it to docs/reference/pytorch.md too.
//
// A new setting also needs a field here, in RuleConstants and at the end of proto/table.fbs, and a
// line in FindBadSetting, Constants, Describe, table/spec_codec.cc and
// python/binding/tables/specs.cc.
struct Optimizer {
  struct BadSetting {
    std::string_view name;  // As users write it.
    std::string problem;    // Such as "must be above 0".
  };

  // A rule with its usual settings: PyTorch's, where it has the rule.
  static Optimizer Default(OptimizerKind kind);

  bool needs_rows() const {
    return kind == OptimizerKind::kRowwiseAdagrad || kind == OptimizerKind::kPaddleAdagrad;
  }
  bool is_paddles() const {
    return kind == OptimizerKind::kPaddleAdagrad || kind == OptimizerKind::kPaddleStdAdagrad;
  }

  std::optional<BadSetting> FindBadSetting() const;
  absl::Status Validate() const;
  RuleConstants Constants() const;
  // The floats of state that follow a row's `dim` weights.
  size_t StateSize(size_t dim) const;
  // Updates the state in `row` after something other than this rule has written its weights.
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
