#include "table/frozen_table.h"

#include <algorithm>
#include <utility>

namespace parashard {

FrozenTable::FrozenTable(Table& table, SnapshotKind kind, std::optional<uint64_t> since)
    : tiers_(table.tiers()),
      kind_(kind),
      spec_(table.spec()),
      entry_counts_(table.entry_counts()),
      cold_(kind == SnapshotKind::kSave ? tiers_.ViewCold() : nullptr) {
  const ChangeHistory& history = table.history();
  if (since && history.Reaches(*since)) {
    changed_ = {*since, history.generation};
    for (const auto& [key, generation] : history.deletions) {
      if (generation > *since) deleted_.push_back(key);
    }
    std::ranges::sort(deleted_, {}, Mix);
    deleted_.erase(std::ranges::unique(deleted_).begin(), deleted_.end());
  }
  // An unchanged entry in memory must still hide its older state in the cold store.
  tiers_.BeginSnapshot(kind, cold_ == nullptr ? changed_ : std::nullopt);
}

std::unique_ptr<Cursor> FrozenTable::Read(uint32_t shard, EntryList taken) const {
  std::unique_ptr<Cursor> entries = Sorted(std::move(taken));
  if (cold_ != nullptr) entries = Overlay(std::move(entries), cold_->Read(shard));
  if (!changed_) return entries;
  EntryList deletions(0);
  for (const Key key : std::ranges::equal_range(deleted_, shard, {}, ShardOf)) {
    deletions.Append(Entry::Of(key, EntryKind::kDeletion));
  }
  return Overlay(Filter(std::move(entries), *changed_), Sorted(std::move(deletions)));
}

}  // namespace parashard
