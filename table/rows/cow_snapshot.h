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

// What a snapshot is for: a server's recovery, or a checkpoint. One of each may be open at a time.
enum class SnapshotKind : uint8_t { kRecovery, kSave };

// A copy-on-write snapshot of a table's dirty entries, which is taken shard by shard while the
// table goes on changing. Until a shard is taken, each of its entries is copied before it first
// changes. The entries that were clean at that moment are in the cold store.
//
// Not thread-safe, except where a method says so.
class CowSnapshot {
 public:
  // `shards` are all of the table's. With `only`, other entries are left out.
  CowSnapshot(SnapshotKind kind, size_t row_size, ShardRange shards, std::optional<ChangedIn> only);

  // Call before `entry` changes or leaves memory.
  void CopyBeforeWrite(Entry& entry) {
    if ((entry.captured & bit_) == 0) Capture(entry);
  }
  // Call when `entry` has come into memory.
  void Exclude(Entry& entry) const {
    if (copies_[ShardOf(entry.key()) - first_shard_].has_value()) entry.captured |= bit_;
  }

  // The entries of `shard` in `stores`, in no order. Each shard must be taken once.
  EntryList Take(uint32_t shard, std::span<const EntryStore* const> stores);

  // Thread-safe.
  bool is_complete() const { return shards_left_.load(std::memory_order_relaxed) == 0; }
  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  bool Wants(const Entry& entry) const { return entry.dirty && (!only_ || (*only_)(entry)); }
  void Capture(Entry& entry);

  const uint8_t bit_;
  const std::optional<ChangedIn> only_;
  const uint32_t first_shard_;
  std::vector<std::optional<EntryList>> copies_;  // Set for the shards that are yet to be taken.
  std::atomic<uint32_t> shards_left_;
  std::atomic<uint64_t> bytes_{0};
};

}  // namespace parashard
