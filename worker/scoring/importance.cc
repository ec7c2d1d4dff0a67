#include "worker/scoring/importance.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "worker/evaluate/scores.h"

namespace parashard {

void PermutationImportance::Add(const Samples& samples) {
  for (size_t row = 0; row < samples.size(); ++row) {
    if (samples.weights[row] == 0 || random_.Uniform() >= rate_) continue;
    kept_.Append(samples, row);
    if (kept_.size() > kMaxSamples) Halve();
  }
}

void PermutationImportance::Halve() {
  const Samples all = std::exchange(kept_, NoSamples());
  for (size_t row = 0; row < all.size(); ++row) {
    if (random_.Below(2) == 0) kept_.Append(all, row);
  }
  rate_ /= 2;
}

Samples PermutationImportance::Permute(const std::string& column,
                                       std::span<const uint32_t> sources) const {
  std::vector<bool> is_dense_permuted;
  for (const auto& [name, width] : schema_.DenseSlots())
    is_dense_permuted.insert(is_dense_permuted.end(), width, name == column);
  std::vector<bool> is_slot_permuted;
  is_slot_permuted.reserve(schema_.slots.size());
  for (const Slot& slot : schema_.slots) is_slot_permuted.push_back(slot.name == column);

  Samples permuted = NoSamples();
  for (size_t row = 0; row < kept_.size(); ++row) {
    for (size_t i = 0; i < kept_.dense_count; ++i) {
      const size_t source = is_dense_permuted[i] ? sources[row] : row;
      permuted.dense.push_back(kept_.dense[source * kept_.dense_count + i]);
    }
    for (size_t slot = 0; slot < kept_.slot_count; ++slot)
      permuted.AppendSlot(kept_, is_slot_permuted[slot] ? sources[row] : row, slot);
    permuted.EndSampleAs(kept_, row);
  }
  return permuted;
}

absl::StatusOr<double> PermutationImportance::ErrorOn(Samples samples, int threads,
                                                      const Interrupt& interrupt) const {
  PS_RETURN_IF_ERROR(interrupt());
  PS_ASSIGN_OR_RETURN(const std::vector<double> outputs,
                      predictor_.Outputs(samples, threads, interrupt));
  ScoreAccumulator accumulator(predictor_.card().spec, std::nullopt, /*bins=*/0);
  const std::vector<float> narrow(outputs.begin(), outputs.end());
  for (size_t row = 0; row < kept_.size(); ++row) accumulator.AddRow(kept_, row, narrow);
  const Scores scores = accumulator.FinishAlone();
  return scores.more.empty() ? scores.error().value_or(0) : scores.total_loss();
}

absl::StatusOr<std::vector<PermutationImportance::Column>> PermutationImportance::Finish(
    int threads, const Interrupt& interrupt) {
  // A csv column may be both a slot and dense.
  std::set<std::string> names;
  for (const DenseSlot& slot : schema_.DenseSlots()) names.insert(slot.name);
  for (const Slot& slot : schema_.slots) names.insert(slot.name);
  std::vector<uint32_t> sources(kept_.size());
  std::iota(sources.begin(), sources.end(), 0);
  random_.Shuffle<uint32_t>(sources);

  PS_ASSIGN_OR_RETURN(const double baseline, ErrorOn(kept_, threads, interrupt));
  std::vector<Column> columns;
  for (const std::string& name : names) {
    PS_ASSIGN_OR_RETURN(const double error, ErrorOn(Permute(name, sources), threads, interrupt));
    columns.push_back({name, error - baseline});
  }
  std::ranges::stable_sort(columns, std::greater(), &Column::importance);
  return columns;
}

}  // namespace parashard
