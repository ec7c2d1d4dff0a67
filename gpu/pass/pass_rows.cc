#include "gpu/pass/pass_rows.h"

#include <utility>

namespace parashard {
namespace {

PassRows Allocate(const PassRanks& ranks, std::span<const PassTable> tables,
                  std::span<const KeyOwners> owners) {
  const Device& device = ranks.device();
  PassRows rows;
  for (size_t table = 0; table < tables.size(); ++table) {
    if (table < owners.size()) {
      rows.sparse.emplace_back(device, tables[table].spec, owners[table]);
    } else {
      rows.dense.emplace_back(device, tables[table].spec);
    }
  }
  rows.faults = device.AllocatePinned<kernels::Faults>(owners.size());
  rows.owner_counts =
      device.AllocatePinned<uint32_t>(ranks.count() > 1 ? owners.size() * ranks.count() : 0);
  return rows;
}

}  // namespace

absl::StatusOr<PassRows> PassRows::Fetch(PassRanks& ranks, TableClient& client,
                                         std::span<const PassTable> tables,
                                         const WorkingSet& working_set, uint64_t end_step,
                                         WrittenBackRows earlier, const Interrupt& interrupt) {
  const Device& device = ranks.device();
  std::vector<KeyOwners> owners;
  std::vector<KeptRows> kept;
  for (size_t table = 0; table < tables.size() && !tables[table].spec.is_dense(); ++table) {
    PS_ASSIGN_OR_RETURN(owners.emplace_back(),
                        KeyOwners::Find(ranks, working_set.KeysBefore(table, end_step), interrupt));
    kept.push_back(KeptRows::Copy(device, earlier, tables[table].spec, *owners.back().owned));
  }
  earlier.tables.clear();
  PassRows rows = Allocate(ranks, tables, owners);
  if (absl::IsResourceExhausted(device.Recover())) {
    // The rows may fit once the kept rows are freed.
    kept.clear();
    rows = {};
    rows = Allocate(ranks, tables, owners);
  }
  PS_RETURN_IF_ERROR(ranks.AgreeOnMemory(interrupt));

  std::vector<CachedTable> leased;
  leased.reserve(tables.size());
  for (const ShardedTable& table : rows.sparse) leased.push_back(table.owned);
  for (const ReplicatedTable& table : rows.dense) leased.push_back(table.rows());
  PS_ASSIGN_OR_RETURN(rows.lease, RowLease::Acquire(ranks, client, std::move(leased),
                                                    earlier.pass_id, kept, interrupt));
  kept.clear();
  device.Trim();
  return rows;
}

}  // namespace parashard
