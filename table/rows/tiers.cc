#include "table/rows/tiers.h"

#include <cmath>
#include <utility>

namespace parashard {

Tiers::Tiers(size_t row_size, std::unique_ptr<ColdStore> cold, const StoreOptions& options)
    : row_size_(row_size), cold_(std::move(cold)), rows_(row_size, options) {}

void Tiers::ExpectCandidates() {
  if (candidates_ != nullptr) return;
  candidates_ = std::make_unique<Kind>(0, rows().options());
  kinds_.push_back(candidates_.get());
}

absl::Status Tiers::PageIn(std::span<const Key> keys, Use use, std::span<RowId> found) {
  std::vector<Key> absent;
  std::vector<size_t> positions;
  rows_.store.Locate(keys, {}, 0, [&](size_t i, RowId id, Entry* entry) {
    found[i] = id;
    if (entry == nullptr && candidates_ != nullptr) {
      const RowId candidate = candidates_->store.Find(keys[i]);
      if (candidate != kNoRow) entry = &candidates_->store.At(candidate);
    }
    if (entry == nullptr) {
      absent.push_back(keys[i]);
      positions.push_back(i);
    } else if (use == Use::kPull) {
      KindOf(*entry).eviction.Reference(*entry);
      entry->pulled = true;
    }
  });
  if (absent.empty() || !has_spilled_) return absl::OkStatus();
  return cold_->Read(absent, [&](size_t i, const Entry& stored) {
    if (IsInMemory(stored.key())) return;  // The key came twice.
    Entry header = stored;
    header.pulled = true;
    const RowId id = AddToMemory(header);
    if (stored.kind != EntryKind::kRow) return;
    CopyRow(stored.values(), row_size_, rows_.store.At(id).values());
    found[positions[i]] = id;
  });
}

bool Tiers::IsInMemory(Key key) const {
  return std::ranges::any_of(kinds_,
                             [&](const Kind* kind) { return kind->store.Find(key) != kNoRow; });
}

Entry& Tiers::Add(const Entry& header) {
  Entry& entry = KindOf(header).store.At(AddToMemory(header));
  entry.dirty = true;
  return entry;
}

RowId Tiers::AddToMemory(const Entry& header) {
  EntryStore& store = KindOf(header).store;
  const RowId id = store.Add(header);
  if (open_snapshots_.load(std::memory_order_relaxed) == 0) return id;
  for (const auto& snapshot : snapshots_) {
    if (snapshot != nullptr) snapshot->Exclude(store.At(id));
  }
  return id;
}

void Tiers::RemoveCandidate(RowId id) {
  CopyForSnapshots(candidates_->store.At(id));
  candidates_->eviction.Forget(candidates_->store.At(id));
  candidates_->store.Remove(id);
}

void Tiers::CopyForSnapshots(Entry& entry) {
  for (const auto& snapshot : snapshots_) {
    if (snapshot != nullptr) snapshot->CopyBeforeWrite(entry);
  }
}

absl::Status Tiers::Evict(double fraction) {
  for (Kind* kind : kinds_) {
    PS_RETURN_IF_ERROR(Evict(*kind, std::ceil(fraction * kind->eviction.evictable_slots())));
  }
  return absl::OkStatus();
}

absl::Status Tiers::Evict(Kind& kind, uint64_t count) {
  const std::vector<RowId> victims = kind.eviction.PickVictims(count);
  EntryList dirty(row_size_);
  dirty.Reserve(victims.size() * kind.store.entry_bytes());
  for (const RowId id : victims) {
    const Entry& entry = kind.store.At(id);
    if (entry.dirty && entry.kind != EntryKind::kFree) dirty.Append(entry);
  }
  if (dirty.size() > 0) {
    has_spilled_ = true;
    PS_RETURN_IF_ERROR(cold_->Write(dirty));
  }
  for (const RowId id : victims) {
    if (kind.store.At(id).kind == EntryKind::kFree) continue;
    if (open_snapshots_ > 0) CopyForSnapshots(kind.store.At(id));
    kind.store.Remove(id);
  }
  kind.store.FillGaps(victims);
  return absl::OkStatus();
}

void Tiers::Age(double fraction) {
  for (Kind* kind : kinds_) kind->eviction.Age(std::ceil(fraction * kind->store.slots()));
}

bool Tiers::is_fragmented() const {
  constexpr uint64_t kFewGaps = 4096;
  return candidates_ != nullptr &&
         candidates_->store.gaps() > kFewGaps + candidates_->store.slots() / 2;
}

void Tiers::Compact() {
  for (Kind* kind : kinds_) {
    if (kind->store.gaps() > 0) kind->store.FillAllGaps();
  }
}

absl::Status Tiers::Sweep(uint32_t shard, absl::FunctionRef<Edit(Entry&)> visit) {
  if (has_spilled_) PS_RETURN_IF_ERROR(SweepCold(*cold_->View(), shard, visit));
  EntryList deletions(row_size_);
  for (Kind* kind : kinds_) {
    std::vector<RowId> gaps;
    kind->store.Scan(shard, [&](RowId id, Entry& entry) {
      if (open_snapshots_ > 0) CopyForSnapshots(entry);
      const Edit edit = visit(entry);
      if (edit == Edit::kChanged) entry.dirty = true;
      if (edit != Edit::kDeleted) return;
      if (has_spilled_) deletions.Append(Entry::Of(entry.key(), EntryKind::kDeletion));
      kind->eviction.Forget(entry);
      kind->store.Remove(id);
      gaps.push_back(id);
    });
    if (!gaps.empty()) kind->store.FillGaps(gaps);
  }
  return deletions.size() > 0 ? cold_->Write(deletions) : absl::OkStatus();
}

absl::Status Tiers::SweepCold(const ColdView& view, uint32_t shard,
                              absl::FunctionRef<Edit(Entry&)> visit) {
  constexpr size_t kBatchBytes = 256 << 10;
  EntryList scratch(row_size_);
  EntryList changes(row_size_);
  PS_RETURN_IF_ERROR(ForEach(*view.Read(shard), [&](const Entry& stored) {
    // What memory has of a key is newer.
    if (IsInMemory(stored.key())) return absl::OkStatus();
    scratch.Clear();
    Entry& entry = scratch.Append(stored);
    const Edit edit = visit(entry);
    if (edit == Edit::kDeleted) entry.kind = EntryKind::kDeletion;
    if (edit != Edit::kUnchanged) changes.Append(entry);
    if (changes.view().size() < kBatchBytes) return absl::OkStatus();
    return cold_->Write(std::exchange(changes, EntryList(row_size_)));
  }));
  return changes.size() > 0 ? cold_->Write(changes) : absl::OkStatus();
}

void Tiers::BeginSnapshot(SnapshotKind kind, std::optional<ChangedIn> only) {
  snapshots_[static_cast<size_t>(kind)] =
      std::make_unique<CowSnapshot>(kind, row_size_, shards(), only);
  ++open_snapshots_;
}

EntryList Tiers::TakeSnapshotShard(SnapshotKind kind, uint32_t shard) {
  std::vector<const EntryStore*> stores;
  stores.reserve(kinds_.size());
  for (const Kind* each : kinds_) stores.push_back(&each->store);
  CowSnapshot& snapshot = *snapshots_[static_cast<size_t>(kind)];
  EntryList entries = snapshot.Take(shard, stores);
  if (snapshot.is_complete()) --open_snapshots_;
  return entries;
}

uint64_t Tiers::bytes() const {
  uint64_t total = snapshot_bytes();
  for (const Kind* kind : kinds_) total += kind->store.bytes();
  return total;
}

uint64_t Tiers::snapshot_bytes() const {
  uint64_t total = 0;
  for (const auto& snapshot : snapshots_) total += snapshot != nullptr ? snapshot->bytes() : 0;
  return total;
}

uint64_t Tiers::slot_bytes() const {
  uint64_t total = 0;
  for (const Kind* kind : kinds_) total += kind->store.slots() * kind->store.entry_bytes();
  return total;
}

uint64_t Tiers::evictable_bytes() const {
  uint64_t total = 0;
  for (const Kind* kind : kinds_)
    total += kind->eviction.evictable_slots() * kind->store.entry_bytes();
  return total;
}

}  // namespace parashard
