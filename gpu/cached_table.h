#pragma once

#include <vector>

#include "gpu/row_sums.h"
#include "table/missing.h"
#include "table/spec.h"

namespace parashard {

// The whole rows of some of a table's keys, on a device.
class CachedTable {
 public:
  // The rows are unset.
  CachedTable(const Device& device, TableSpec spec, const std::vector<Key>& keys);

  // Writes the weights of those rows to `weights`, shaped [indexes, dim].
  void Gather(const Indexes& indexes, Missing missing, const DeviceArray<float>& weights) const;
  kernels::RowView View(const Indexes& indexes) const {
    return {rows_.data(), stride(), indexes.data()};
  }

  // Does what a push of `sums`, with the gradients times `scale`, does on a server.
  void Step(const RowSums& sums, float scale, double lr);

  // Fails if a row is no longer finite.
  absl::Status CheckRows() const;

  const TableSpec& spec() const { return spec_; }
  size_t size() const { return keys_.size(); }
  size_t stride() const { return WholeRowSize(spec_.row_size()); }
  const DeviceArray<Key>& keys() const { return keys_; }
  const DeviceArray<float>& rows() const { return rows_; }

 private:
  Device device_;
  TableSpec spec_;
  uint64_t seed_;
  DeviceArray<Key> keys_;
  DeviceArray<float> rows_;
};

// Fails as a server would for a push of `sums`, whose indexes are of `keys`.
absl::Status CheckSums(const Device& device, const TableSpec& spec, const DeviceArray<Key>& keys,
                       const RowSums& sums);

}  // namespace parashard
