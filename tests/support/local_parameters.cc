#include "tests/support/local_parameters.h"

#include <algorithm>
#include <utility>

namespace parashard {

absl::Status LocalParameters::Request(std::shared_ptr<const BatchKeys> keys, uint64_t) {
  if (keys->size() != tables_.size()) return Invalid("a batch must have keys for every table");
  requested_.push_back(std::move(keys));
  return absl::OkStatus();
}

absl::StatusOr<BatchRows> LocalParameters::Take(const Interrupt&) {
  if (requested_.empty()) return Refused("no batch has been requested");
  const BatchKeys& keys = *requested_.front();
  BatchRows rows(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    rows[i].resize(keys[i].size() * tables_[i]->spec().dim);
    tables_[i]->Pull(keys[i], missing_, rows[i]);
  }
  requested_.pop_front();
  return rows;
}

absl::Status LocalParameters::Update(BatchUpdate update, const Interrupt&) {
  std::vector<TableSpec> specs;
  for (const Table* table : tables_) {
    PS_RETURN_IF_ERROR(table->CheckCapacity());
    specs.push_back(table->spec());
  }
  PS_RETURN_IF_ERROR(update.Check(specs));
  for (size_t i = 0; i < tables_.size(); ++i) {
    const float scale = specs[i].is_dense() ? 1.0F / std::max(update.samples, 1U) : 1.0F;
    tables_[i]->Push((*update.keys)[i], {update.gradients[i], scale, update.CountsOf(i)});
  }
  return absl::OkStatus();
}

}  // namespace parashard
