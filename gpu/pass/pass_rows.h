#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/pass/row_lease.h"
#include "gpu/pass/working_set.h"
#include "gpu/table/replicated_table.h"
#include "gpu/table/sharded_table.h"

namespace parashard {

// A trainer's share of the rows of some steps, on its device.
struct PassRows {
  // Collective. The sparse ones of `tables` come first, and have the working set's keys before
  // `end_step`. If a device lacks the memory, all get a ResourceExhausted error.
  static absl::StatusOr<PassRows> Fetch(PassRanks& ranks, TableClient& client,
                                        std::span<const PassTable> tables,
                                        const WorkingSet& working_set, uint64_t end_step,
                                        WrittenBackRows earlier, const Interrupt& interrupt);

  std::vector<ShardedTable> sparse;
  std::vector<ReplicatedTable> dense;
  // These two are pinned, and for the sparse tables.
  DeviceArray<kernels::Faults> faults;
  Indexes owner_counts;  // [table][owner]
  std::unique_ptr<RowLease> lease;
};

}  // namespace parashard
