#pragma once

#include "gpu/cached_table.h"
#include "gpu/pass_ranks.h"

namespace parashard {

// A dense table of a pass. Every trainer has all of it, and takes the same steps.
class CopiedTable {
 public:
  static absl::StatusOr<CopiedTable> Make(PassRanks& ranks, const TableSpec& spec);

  CachedTable& rows() { return rows_; }

  // With the zeros that pad the last row.
  DeviceArray<float> Values() const;

  // Sums the trainers' `gradients`, in place, and steps by that times `scale`.
  absl::Status Step(const DeviceArray<float>& gradients, float scale, const Interrupt& interrupt);

 private:
  CopiedTable(PassRanks& ranks, CachedTable rows) : ranks_(&ranks), rows_(std::move(rows)) {}

  PassRanks* ranks_;
  CachedTable rows_;
  Indexes indexes_;  // Of the keys 0, 1 and so on.
  Grouping grouping_;
};

}  // namespace parashard
