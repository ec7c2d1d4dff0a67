#include "table/spec.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {
namespace {

// Every setting but the learning rate.
std::string Describe(const Optimizer& o) {
  std::string text =
      absl::StrCat(kOptimizerNames[static_cast<size_t>(o.kind)], o.decouples_decay ? "w(" : "(");
  const char* comma = "";
  for (const auto& [name, value] : {std::pair{"weight_decay", o.weight_decay},
                                    {"eps", o.eps},
                                    {"initial_accumulator_value", o.initial_accumulator_value},
                                    {"beta1", o.beta1},
                                    {"beta2", o.beta2},
                                    {"beta", o.beta},
                                    {"l1", o.l1},
                                    {"l2", o.l2}}) {
    if (value != 0) absl::StrAppend(&text, std::exchange(comma, ", "), name, "=", value);
  }
  return text + ")";
}

std::string Describe(const Initializer& i) {
  if (i.kind == InitializerKind::kZeros) return "zeros";
  return absl::StrCat(i.kind == InitializerKind::kUniform ? "uniform(" : "normal(", i.a, ", ", i.b,
                      ", seed=", i.seed, ")");
}

std::string Describe(const Admission& a) {
  return absl::StrCat("(count=", a.count, ", probability=", a.probability, ")");
}

std::string DescribeShape(const TableSpec& spec) {
  return spec.is_dense() ? absl::StrCat("dense size ", spec.dense_size)
                         : absl::StrCat("dim ", spec.dim);
}

absl::Status ValidateInitializer(const Initializer& i) {
  if (i.kind > InitializerKind::kNormal) return Invalid("the initializer is of an unknown kind");
  const bool ordered = i.kind == InitializerKind::kUniform ? i.a <= i.b : i.b >= 0;
  constexpr float kLargest = 1e30F;
  if (std::abs(i.a) < kLargest && std::abs(i.b) < kLargest && ordered) return absl::OkStatus();
  return Invalid("the initializer ", Describe(i), " has no valid range");
}

}  // namespace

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

absl::Status Optimizer::Validate() const {
  if (static_cast<size_t>(kind) >= std::size(kOptimizerNames)) return Invalid("type is unknown");
  constexpr double kLargest = 1e12;
  for (const auto& [name, value] : {std::pair{"lr", lr},
                                    {"weight_decay", weight_decay},
                                    {"eps", eps},
                                    {"initial_accumulator_value", initial_accumulator_value},
                                    {"beta", beta},
                                    {"l1", l1},
                                    {"l2", l2}}) {
    const bool in_range = value >= 0 && value <= kLargest;
    if (!in_range) return Invalid(name, " must be from 0 to ", kLargest, ", not ", value);
  }
  for (const double value : {beta1, beta2}) {
    const bool in_range = value >= 0 && value < 1;
    if (!in_range) return Invalid("betas must be at least 0 and below 1, not ", value);
  }
  if (decouples_decay && kind != OptimizerKind::kAdam) {
    return Invalid("weight_decay can be decoupled only in adam");
  }
  // These keep every divisor of the rules above zero in single precision.
  constexpr double kSmallest = 1e-20;
  if (kind == OptimizerKind::kFtrl) {
    if (lr < kSmallest) return Invalid("lr must be above 0 for ftrl");
    if (beta + l2 + initial_accumulator_value < kSmallest) {
      return Invalid("beta must be above 0 when l2 and initial_accumulator_value are 0");
    }
  } else if (is_paddles()) {
    if (initial_accumulator_value < kSmallest)
      return Invalid("initial_accumulator_value must be above 0");
  } else if (kind == OptimizerKind::kAdam) {
    // Its state starts at zero, whatever initial_accumulator_value is.
    if (eps < kSmallest) return Invalid("eps must be above 0 for adam");
  } else if (kind != OptimizerKind::kSgd && eps + initial_accumulator_value < kSmallest) {
    return Invalid("eps must be above 0");
  }
  return absl::OkStatus();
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

TableSpec TableSpec::Dense(std::string name, uint64_t size, const Optimizer& optimizer) {
  return {
      .name = std::move(name), .dim = kDenseRowSize, .optimizer = optimizer, .dense_size = size};
}

std::vector<uint64_t> TableSpec::DenseKeys() const {
  std::vector<uint64_t> keys(dense_rows());
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

absl::Status TableSpec::Validate() const {
  if (name.empty() || name.size() > kMaxNameSize) {
    return Invalid("a table's name must have 1 to ", kMaxNameSize, " bytes, unlike ", Quoted(name));
  }
  const std::string place = "table " + Quoted(name);
  if (dim == 0 || dim > kMaxDim) {
    return Invalid(place, ": dim must be from 1 to ", kMaxDim, ", not ", dim);
  }
  PS_RETURN_IF_ERROR(At(place + ": optimizer", optimizer.Validate()));
  if (is_dense() && dim != kDenseRowSize) {
    return Invalid(place, ": a dense table has rows of ", kDenseRowSize, " values");
  }
  if (is_dense() && optimizer.needs_rows()) {
    return Invalid(place, ": ", kOptimizerNames[static_cast<size_t>(optimizer.kind)],
                   " needs rows, which a dense table lacks. Use adagrad.");
  }
  if (is_dense() && admission != Admission())
    return Invalid(place, ": a dense table has no admission");
  const bool is_chance = admission.probability > 0 && admission.probability <= 1;
  if (!is_chance || admission.count > Admission::kMaxCount) {
    return Invalid(place, ": admission needs a count up to ", WithCommas(Admission::kMaxCount),
                   " and a probability above 0 and up to 1, not ", Describe(admission));
  }
  return At(place, ValidateInitializer(initializer));
}

absl::Status TableSpec::CheckAttach(const TableSpec& wanted) const {
  std::vector<std::string> differences;
  const auto note = [&](bool same, const std::string& has, const std::string& asked) {
    if (!same) differences.push_back(absl::StrCat(has, ", not ", asked));
  };
  Optimizer at_our_rate = wanted.optimizer;
  at_our_rate.lr = optimizer.lr;
  note(dim == wanted.dim && dense_size == wanted.dense_size, DescribeShape(*this),
       DescribeShape(wanted));
  note(optimizer == at_our_rate, "optimizer " + Describe(optimizer), Describe(wanted.optimizer));
  note(initializer == wanted.initializer, "initializer " + Describe(initializer),
       Describe(wanted.initializer));
  note(admission == wanted.admission, "admission " + Describe(admission),
       Describe(wanted.admission));
  if (differences.empty()) return absl::OkStatus();
  return Invalid("table ", Quoted(name), " already exists with ", absl::StrJoin(differences, "; "));
}

}  // namespace parashard
