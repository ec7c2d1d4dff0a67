#include "table/rows/cow_snapshot.h"

#include <utility>

namespace parashard {

CowSnapshot::CowSnapshot(SnapshotKind kind, size_t row_size, ShardRange shards,
                         std::optional<ChangedIn> only)
    : bit_(1 << static_cast<int>(kind)),
      only_(only),
      first_shard_(shards.begin),
      copies_(shards.size(), EntryList(row_size)),
      shards_left_(shards.size()) {}

void CowSnapshot::Capture(Entry& entry) {
  std::optional<EntryList>& copies = copies_[ShardOf(entry.key()) - first_shard_];
  if (!copies) return;
  entry.captured |= bit_;
  if (!Wants(entry)) return;
  const size_t before = copies->capacity();
  copies->Append(entry);
  if (copies->capacity() > before) bytes_ += copies->capacity() - before;
}

EntryList CowSnapshot::Take(uint32_t shard, std::span<const EntryStore* const> stores) {
  EntryList entries = *std::exchange(copies_[shard - first_shard_], std::nullopt);
  bytes_ -= entries.capacity();
  if (!only_) {
    size_t max_bytes = entries.view().size();
    for (const EntryStore* store : stores)
      max_bytes += store->size_of(shard) * store->entry_bytes();
    entries.Reserve(max_bytes);
  }
  for (const EntryStore* store : stores) {
    store->Scan(shard, [&](RowId, Entry& entry) {
      if ((entry.captured & bit_) != 0) {
        entry.captured &= ~bit_;
      } else if (Wants(entry)) {
        entries.Append(entry);
      }
    });
  }
  --shards_left_;
  return entries;
}

}  // namespace parashard
