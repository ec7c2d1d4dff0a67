#include "table/local_parameters.h"

#include <algorithm>
#include <utility>

#include "table/values.h"

namespace parashard {

absl::Status LocalParameters::Request(std::shared_ptr<const BatchKeys> keys) {
  if (keys->size() != tables_.size()) return Invalid("a batch must have keys for every table");
  requested_.push_back(std::move(keys));
  return absl::OkStatus();
}

absl::StatusOr<BatchRows> LocalParameters::Take() {
  if (requested_.empty()) return Refused("no batch has been requested");
  taken_ = std::move(requested_.front());
  requested_.pop_front();
  BatchRows rows(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    rows[i].resize((*taken_)[i].size() * tables_[i]->spec().dim);
    tables_[i]->Pull((*taken_)[i], missing_, rows[i]);
  }
  return rows;
}

absl::Status LocalParameters::Update(BatchRows gradients, BatchCounts counts, uint32_t samples) {
  const std::shared_ptr<const BatchKeys> keys = std::exchange(taken_, nullptr);
  if (keys == nullptr || gradients.size() != tables_.size()) {
    return Invalid("an update must follow a batch, with gradients for every table");
  }
  counts.resize(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    PS_RETURN_IF_ERROR(CheckCounts(tables_[i]->spec(), (*keys)[i], counts[i]));
    PS_RETURN_IF_ERROR(
        CheckValues(tables_[i]->spec(), ValueKind::kGradients, (*keys)[i], gradients[i]));
    PS_RETURN_IF_ERROR(tables_[i]->CheckRoom());
  }
  for (size_t i = 0; i < tables_.size(); ++i) {
    const float scale = tables_[i]->spec().is_dense() ? 1.0F / std::max(samples, 1U) : 1.0F;
    tables_[i]->Push((*keys)[i], {gradients[i], scale, counts[i]});
  }
  return absl::OkStatus();
}

}  // namespace parashard
