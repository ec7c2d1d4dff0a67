#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/device/launch.h"
#include "table/on_missing.h"
#include "table/spec.h"

namespace parashard {

using SharedKeys = std::shared_ptr<const std::vector<Key>>;

kernels::RowLayout LayoutOf(const TableSpec& spec);

// The rows of some of a table's keys, on a device. Copies share them.
class CachedTable {
 public:
  // The rows are unset.
  CachedTable(Device device, TableSpec spec, SharedKeys keys);

  // These two move the rows of `indexes` to and from whole rows: see table/whole_row.h. Both arrays
  // may be pinned. An imported row has not changed.
  void Import(const DeviceArray<float>& whole, const Indexes& indexes) const;
  void Export(const Indexes& indexes, const DeviceArray<float>& whole) const;

  // Reports a row that is no longer finite.
  void CheckRows(kernels::Faults* faults) const;

  kernels::RowView View(const Indexes& indexes, OnMissing missing) const;

  // What a push of the sums of `runs`, with the gradients times `scale`, does on a server.
  kernels::Update Update(const kernels::Runs& runs, float scale, double lr) const;

  const TableSpec& spec() const { return spec_; }
  size_t size() const { return keys_->size(); }
  size_t whole_row_size() const { return WholeRowSize(spec_.row_size()); }
  const std::vector<Key>& keys() const { return *keys_; }
  const DeviceArray<Key>& uploaded_keys() const { return uploaded_keys_; }

 private:
  kernels::Rows rows() const { return {LayoutOf(spec_), values_.data(), tails_.data()}; }

  Device device_;
  TableSpec spec_;
  uint64_t seed_;
  SharedKeys keys_;
  DeviceArray<Key> uploaded_keys_;
  DeviceArray<kernels::Quad> values_, tails_;
};

// Takes one launch for each kind of optimizer among them, and allocates nothing.
void LaunchUpdates(const Device& device, std::span<const kernels::Update> updates);

}  // namespace parashard
