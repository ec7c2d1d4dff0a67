#include "gpu/table/replicated_table.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace parashard {
namespace {

SharedKeys KeysByHash(const TableSpec& spec) {
  std::vector<Key> keys = spec.DenseKeys();
  std::ranges::sort(keys, {}, Mix);
  return std::make_shared<const std::vector<Key>>(std::move(keys));
}

}  // namespace

ReplicatedTable::ReplicatedTable(const Device& device, const TableSpec& spec)
    : device_(device), rows_(device, spec, KeysByHash(spec)) {
  std::vector<uint32_t> indexes(rows_.size());
  for (size_t index = 0; index < indexes.size(); ++index) indexes[rows_.keys()[index]] = index;
  indexes_ = device.Upload(indexes);
}

DeviceArray<float> ReplicatedTable::Values() const {
  const uint32_t count = rows_.size();
  const uint32_t dim = rows_.spec().dim;
  auto values = device_.Allocate<float>(size_t{count} * dim);
  Launch(device_, count, kernels::QuadsOf(dim),
         kernels::PoolBags{.rows = rows_.View(indexes_, OnMissing::kInitialValue),
                           .bags = {.ids = count, .count = count},
                           .width = dim,
                           .pooled = values.data()});
  return values;
}

}  // namespace parashard
