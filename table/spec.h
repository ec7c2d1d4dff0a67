#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "table/admission.h"
#include "table/rule_constants.h"

namespace parashard {

// The numbers of these enumerators are stored in checkpoints.
enum class InitializerKind : uint8_t { kZeros, kUniform, kNormal };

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

struct Initializer {
  static Initializer Zeros() { return {}; }
  static Initializer Uniform(float low, float high, uint64_t seed) {
    return {InitializerKind::kUniform, low, high, seed};
  }
  static Initializer Normal(float mean, float stddev, uint64_t seed) {
    return {InitializerKind::kNormal, mean, stddev, seed};
  }
  bool operator==(const Initializer&) const = default;

  InitializerKind kind = InitializerKind::kZeros;
  float a = 0;  // The low end, or the mean.
  float b = 0;  // The high end, or the standard deviation.
  uint64_t seed = 0;
};

struct TableSpec {
  static constexpr uint32_t kMaxDim = 65536;
  static constexpr size_t kMaxNameSize = 200;

  // A dense table is an array cut into rows of kDenseRowSize values, whose keys count from 0;
  // zeros pad the last. So it is sharded, updated and saved just as a sparse table is.
  static constexpr uint32_t kDenseRowSize = 256;
  static TableSpec Dense(std::string name, uint64_t size, const Optimizer& optimizer);

  absl::Status Validate() const;
  // Whether a client that asks for `wanted` may use this table. The error shows what differs.
  // The learning rate is state, and may.
  absl::Status CheckAttach(const TableSpec& wanted) const;
  // Whether this table can go on as `wanted`, which may also have another admission and seed.
  absl::Status CheckTune(TableSpec wanted) const {
    wanted.initializer.seed = initializer.seed;
    wanted.admission = admission;
    return CheckAttach(wanted);
  }

  bool is_dense() const { return dense_size > 0; }
  uint64_t dense_rows() const { return (dense_size + kDenseRowSize - 1) / kDenseRowSize; }
  // Of a dense table: the keys of all its rows.
  std::vector<uint64_t> DenseKeys() const;
  // The floats of one row: weights, then optimizer state.
  size_t row_size() const { return dim + optimizer.StateSize(dim); }
  bool operator==(const TableSpec&) const = default;

  std::string name;
  uint32_t dim = 0;
  Optimizer optimizer;
  Initializer initializer;
  uint64_t dense_size = 0;  // 0 for a sparse table.
  Admission admission;
};

}  // namespace parashard
