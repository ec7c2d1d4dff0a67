#include "gpu/copied_table.h"

#include <algorithm>
#include <vector>

namespace parashard {

absl::StatusOr<CopiedTable> CopiedTable::Make(PassRanks& ranks, const TableSpec& spec) {
  std::vector<Key> keys = spec.DenseKeys();
  std::ranges::sort(keys, {}, Mix);
  std::vector<uint32_t> indexes(keys.size());
  for (size_t index = 0; index < keys.size(); ++index) indexes[keys[index]] = index;
  CopiedTable table(ranks, CachedTable(ranks.device(), spec, keys));
  table.indexes_ = ranks.device().Upload(indexes);
  PS_ASSIGN_OR_RETURN(table.grouping_, Grouping::Of(ranks.device(), table.indexes_, keys.size()));
  return table;
}

DeviceArray<float> CopiedTable::Values() const {
  auto values = ranks_->device().Allocate<float>(rows_.size() * rows_.spec().dim);
  rows_.Gather(indexes_, Missing::kInitialValue, values);
  return values;
}

absl::Status CopiedTable::Step(const DeviceArray<float>& gradients, float scale,
                               const Interrupt& interrupt) {
  const Device& device = ranks_->device();
  const TableSpec& spec = rows_.spec();
  PS_RETURN_IF_ERROR(ranks_->Sum(gradients, interrupt));
  const RowSums sums = SumTerms(device, grouping_, {.values = gradients.data(), .dim = spec.dim});
  PS_RETURN_IF_ERROR(CheckSums(device, spec, rows_.keys(), sums));
  rows_.Step(sums, scale, spec.optimizer.lr);
  return device.status();
}

}  // namespace parashard
