#include "table/spec.h"

#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {
namespace {

std::string Describe(const Admission& a) {
  return absl::StrCat("(count=", a.count, ", probability=", a.probability, ")");
}

std::string DescribeShape(const TableSpec& spec) {
  return spec.is_dense() ? absl::StrCat("dense size ", spec.dense_size)
                         : absl::StrCat("dim ", spec.dim);
}

}  // namespace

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
  const std::string where = "table " + Quoted(name);
  if (dim == 0 || dim > kMaxDim) {
    return Invalid(where, ": dim must be from 1 to ", kMaxDim, ", not ", dim);
  }
  PS_RETURN_IF_ERROR(At(where + ": optimizer", optimizer.Validate()));
  if (is_dense() && dim != kDenseRowSize) {
    return Invalid(where, ": a dense table has rows of ", kDenseRowSize, " values");
  }
  if (is_dense() && optimizer.needs_rows()) {
    return Invalid(where, ": ", kOptimizerNames[static_cast<size_t>(optimizer.kind)],
                   " needs rows, which a dense table lacks. Use adagrad.");
  }
  if (is_dense() && admission != Admission())
    return Invalid(where, ": a dense table has no admission");
  const bool is_chance = admission.probability > 0 && admission.probability <= 1;
  if (!is_chance || admission.count > Admission::kMaxCount) {
    return Invalid(where, ": admission needs a count up to ", WithCommas(Admission::kMaxCount),
                   " and a probability above 0 and up to 1, not ", Describe(admission));
  }
  return At(where, initializer.Validate());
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
