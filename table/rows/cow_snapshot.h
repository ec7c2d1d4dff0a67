#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "table/rows/change_history.h"
#include "table/rows/entry_store.h"

namespace parashard {

// One of each may be under way at a time.
enum class SnapshotKind : uint8_t { kSnapshot, kSave };

// A table's dirty entries as they were at one moment, to be taken shard by shard while the table
// goes on changing. Until a shard is taken, the cut keeps a copy of each entry before it first
// changes. The clean entries of that moment are those of the cold store.
//
// Calls may run at the same time for different logical shards.
class CowSnapshot {
 public:
  // With `only`, other entries are left out.
  CowSnapshot(SnapshotKind kind, size_t row_size, ShardRange shards, std::optional<ChangedIn> only);

  // Call before `entry` changes or leaves memory.
  void Keep(Entry& entry) {
    if ((entry.settled & bit_) == 0) KeepUnsettled(entry);
  }
  // Call when `entry` has come into memory.
  void Ignore(Entry& entry) const {
    if (kept_[ShardOf(entry.key())].has_value()) entry.settled |= bit_;
  }

  // The entries of `shard` in `stores`, in no order. Each shard must be taken once.
  EntryList Take(uint32_t shard, std::span<const EntryStore* const> stores);

  // Thread-safe.
  bool is_over() const { return shards_left_.load(std::memory_order_relaxed) == 0; }
  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  bool Wants(const Entry& entry) const { return entry.dirty && (!only_ || (*only_)(entry)); }
  void KeepUnsettled(Entry& entry);

  const uint8_t bit_;
  const std::optional<ChangedIn> only_;
  std::vector<std::optional<EntryList>> kept_;  // Set for the shards that are yet to be taken.
  std::atomic<uint32_t> shards_left_;
  std::atomic<uint64_t> bytes_{0};
};

}  // namespace parashard
