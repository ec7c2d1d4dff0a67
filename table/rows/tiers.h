#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "table/rows/clock_eviction.h"
#include "table/rows/cold_store.h"
#include "table/rows/cow_snapshot.h"
#include "table/rows/entry_store.h"

namespace parashard {

// One table's entries in two tiers: memory is a write-back cache of the cold store. An entry is
// worked on only in memory. Open snapshots get their copies as entries change and move.
//
// Not thread-safe, except where a method says so.
class Tiers {
 public:
  enum class Use { kPull, kChange };
  // What a sweep's visitor has done with an entry.
  enum class Edit { kUnchanged, kChanged, kDeleted };

  // `cold` may be null.
  Tiers(size_t row_size, std::unique_ptr<ColdStore> cold, const StoreOptions& options);

  ShardRange shards() const { return rows().options().shards; }

  const EntryStore& rows() const { return rows_.store; }
  // Null until ExpectCandidates.
  const EntryStore* candidates() const { return candidates_ ? &candidates_->store : nullptr; }
  void ExpectCandidates();

  // Brings the entries of `keys` into memory, and writes each key's row id to `found`.
  absl::Status PageIn(std::span<const Key> keys, Use use, std::span<RowId> found);

  // Call before an entry in memory changes.
  void Touch(Entry& entry) {
    if (open_snapshots_.load(std::memory_order_relaxed) > 0) [[unlikely]]
      CopyForSnapshots(entry);
    if (cold_ != nullptr) {
      if (!entry.pulled) KindOf(entry).eviction.Reference(entry);
      entry.pulled = false;
    }
    entry.dirty = true;
  }

  // Adds a dirty entry, whose key is not in memory, with its values unset.
  Entry& Add(const Entry& header);
  // For a candidate whose row has been added.
  void RemoveCandidate(RowId id);

  // Evicts about `fraction` of the unreferenced entries to the cold store. An error loses none.
  absl::Status Evict(double fraction);
  // Decrements the reference counts of `fraction` of the entries.
  void Age(double fraction);
  // Frees the slots of admitted candidates.
  void Compact();

  // Calls `visit` on each entry of `shard` in both tiers, which it may change. Entries of other
  // shards may move. After an error, only some entries have been visited.
  absl::Status Sweep(uint32_t shard, absl::FunctionRef<Edit(Entry&)> visit);

  // The previous snapshot of this kind must be complete.
  void BeginSnapshot(SnapshotKind kind, std::optional<ChangedIn> only);
  EntryList TakeSnapshotShard(SnapshotKind kind, uint32_t shard);
  // Null if the cold store holds nothing.
  std::unique_ptr<ColdView> ViewCold() const { return has_spilled_ ? cold_->View() : nullptr; }

  // There must be no cold store yet. References are counted only from then on.
  void UseColdStore(std::unique_ptr<ColdStore> cold) { cold_ = std::move(cold); }
  bool has_cold_store() const { return cold_ != nullptr; }
  // Whether the cold store may hold entries. Set it if it does from the start.
  bool has_spilled() const { return has_spilled_; }
  void set_has_spilled() { has_spilled_ = true; }

  // These may run beside TakeSnapshotShard.
  uint64_t bytes() const;
  uint64_t snapshot_bytes() const;
  uint64_t slot_bytes() const;
  uint64_t evictable_bytes() const;
  bool is_fragmented() const;

 private:
  // The entries of one kind in memory.
  struct Kind {
    Kind(size_t floats, const StoreOptions& options) : store(floats, options) {}

    EntryStore store;
    ClockEviction eviction{store};
  };

  Kind& KindOf(const Entry& entry) { return entry.kind == EntryKind::kRow ? rows_ : *candidates_; }
  bool IsInMemory(Key key) const;
  RowId AddToMemory(const Entry& header);
  void CopyForSnapshots(Entry& entry);
  absl::Status Evict(Kind& kind, uint64_t count);
  absl::Status SweepCold(const ColdView& view, uint32_t shard,
                         absl::FunctionRef<Edit(Entry&)> visit);

  const size_t row_size_;
  std::unique_ptr<ColdStore> cold_;
  bool has_spilled_ = false;
  Kind rows_;
  std::unique_ptr<Kind> candidates_;
  std::vector<Kind*> kinds_ = {&rows_};
  std::array<std::unique_ptr<CowSnapshot>, 2> snapshots_;  // By SnapshotKind.
  std::atomic<int> open_snapshots_{0};
};

}  // namespace parashard
