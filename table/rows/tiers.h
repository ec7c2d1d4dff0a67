#pragma once

#include <array>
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

// Where one table's entries are: in memory, in a cold store, or both. An entry is worked on only
// in memory. Keeps the cuts whole as entries change and move.
//
// Calls that take keys, or an entry, may run at the same time for different logical shards. The
// others must run alone, but for those marked otherwise.
class Tiers {
 public:
  enum class Use { kPull, kChange };
  // What a sweep makes of an entry.
  enum class Edit { kUnchanged, kChanged, kDeleted };

  // `cold` may be null.
  Tiers(size_t row_size, std::unique_ptr<ColdStore> cold);

  const EntryStore& rows() const { return rows_.store; }
  // Null until ExpectCandidates.
  const EntryStore* candidates() const { return candidates_ ? &candidates_->store : nullptr; }
  void ExpectCandidates();

  // Brings the entries of `keys` into memory, and gives each key's row
  // in `found`.
  absl::Status Fetch(std::span<const Key> keys, Use use, std::span<RowId> found);

  // Call before an entry in memory changes.
  void Touch(Entry& entry) {
    if (open_cuts_.load(std::memory_order_relaxed) > 0) [[unlikely]]
      KeepForCuts(entry);
    if (cold_ != nullptr) {
      if (!entry.pulled) KindOf(entry).heat.Warm(entry);
      entry.pulled = false;
    }
    entry.dirty = true;
  }

  // Adds a dirty entry, whose key is not in memory, with its values unset.
  Entry& Add(const Entry& header);
  // For a candidate whose row has been added.
  void RemoveCandidate(RowId id);

  // Moves about `fraction` of the cold entries to the cold store. After an error, none is lost.
  absl::Status Evict(double fraction);
  // Cools `fraction` of the entries.
  void Cool(double fraction);
  // Frees the slots of admitted candidates.
  void Tidy();

  // Shows `judge` each entry of both tiers, which it may change. No cut may be under way. After
  // an error, only some have been judged.
  absl::Status Sweep(absl::FunctionRef<Edit(Entry&)> judge);

  // The last cut of this kind must be over.
  void BeginCut(SnapshotKind kind, ShardRange shards, std::optional<ChangedIn> only);
  // May run beside calls for other shards.
  EntryList TakeCut(SnapshotKind kind, uint32_t shard);
  // Null if the cold store holds nothing.
  std::unique_ptr<ColdView> ViewCold() const { return has_spilled_ ? cold_->View() : nullptr; }

  // For tiers that have none yet. Uses are counted only from then on.
  void UseColdStore(std::unique_ptr<ColdStore> cold) { cold_ = std::move(cold); }
  bool has_cold_store() const { return cold_ != nullptr; }
  // Whether the cold store may hold entries. Set it if it does from the start.
  bool has_spilled() const { return has_spilled_; }
  void set_has_spilled() { has_spilled_ = true; }

  // May run beside calls that take keys.
  uint64_t bytes() const;
  uint64_t cut_bytes() const;
  uint64_t slot_bytes() const;
  uint64_t cold_bytes() const;
  bool is_untidy() const;

 private:
  // The entries of one kind in memory.
  struct Kind {
    explicit Kind(size_t floats) : store(floats) {}

    EntryStore store;
    ClockEviction heat{store};
  };

  Kind& KindOf(const Entry& entry) { return entry.kind == EntryKind::kRow ? rows_ : *candidates_; }
  bool IsInMemory(Key key) const;
  RowId Place(const Entry& header);
  void KeepForCuts(Entry& entry);
  absl::Status Evict(Kind& kind, uint64_t count);
  absl::Status SweepCold(const ColdView& view, uint32_t shard,
                         absl::FunctionRef<Edit(Entry&)> judge);

  const size_t row_size_;
  std::unique_ptr<ColdStore> cold_;
  bool has_spilled_ = false;
  Kind rows_;
  std::unique_ptr<Kind> candidates_;
  std::vector<Kind*> kinds_ = {&rows_};
  std::array<std::unique_ptr<CowSnapshot>, 2> cuts_;  // By SnapshotKind.
  std::atomic<int> open_cuts_{0};
};

}  // namespace parashard
