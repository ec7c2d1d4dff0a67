#pragma once

#include "gpu/table/cached_table.h"

namespace parashard {

// A dense table of a pass. Every trainer has all of it, and takes the same steps.
class ReplicatedTable {
 public:
  // The rows are unset.
  ReplicatedTable(const Device& device, const TableSpec& spec);

  const CachedTable& rows() const { return rows_; }
  // Of the keys 0, 1 and so on.
  const Indexes& indexes() const { return indexes_; }

  // With the zeros that pad the last row.
  DeviceArray<float> Values() const;

 private:
  Device device_;
  CachedTable rows_;
  Indexes indexes_;
};

}  // namespace parashard
