#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "table/table.h"

namespace parashard {

// A point-in-time view of a table, which is read shard by shard while the table goes on changing.
// It joins a copy-on-write snapshot of memory with a snapshot of the cold store.
class FrozenTable {
 public:
  // Must run alone on the table, which must outlive this.
  //
  // For recovery, the view has only the entries that the cold store lacks. For a save it has all of
  // them; or, if the table's history reaches the generation `since`, the later changes and
  // deletions.
  FrozenTable(Table& table, SnapshotKind kind, std::optional<uint64_t> since = std::nullopt);

  // Copies the shard's share of memory. Nothing else may work on that shard meanwhile. Every shard
  // must be taken, once, before the table is frozen for the same kind again.
  EntryList Take(uint32_t shard) { return tiers_.TakeSnapshotShard(kind_, shard); }

  // The entries of a shard, given what Take gave. The table may be in use. This must outlive the
  // cursor.
  std::unique_ptr<Cursor> Read(uint32_t shard, EntryList taken) const;

  const TableSpec& spec() const { return spec_; }
  const EntryCounts& entry_counts() const { return entry_counts_; }
  bool is_delta() const { return changed_.has_value(); }

 private:
  Tiers& tiers_;
  const SnapshotKind kind_;
  const TableSpec spec_;
  const EntryCounts entry_counts_;
  std::optional<ChangedIn> changed_;
  std::unique_ptr<ColdView> cold_;
  std::vector<Key> deleted_;  // Distinct, and in shard order.
};

}  // namespace parashard
