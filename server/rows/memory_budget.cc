#include "server/rows/memory_budget.h"

#include <malloc.h>

#include <algorithm>
#include <limits>

#include "common/text.h"

namespace parashard {
namespace {

// The memory of an empty table that may have candidates.
constexpr uint64_t kTableBytes = 384 << 10;

}  // namespace

uint64_t MemoryBudget::limit() const {
  if (budget_ == 0) return std::numeric_limits<uint64_t>::max() / 2;
  // The rest is for an index that is being replaced, and for the shards that snapshots are writing.
  const uint64_t usable =
      budget_ - budget_ / 64 - 2 * std::min(budget_ / 16, budget_ / tables_.shards().size());
  // RocksDB does not count its compactions, nor the holes that it leaves in the heap.
  return usable - SpillMemory(budget_) - std::min<uint64_t>(budget_ / 16, 512 << 20);
}

uint64_t MemoryBudget::largest_request() const { return limit() / 4; }

template <typename Measure>
uint64_t MemoryBudget::Total(Measure measure) const {
  uint64_t total = 0;
  for (Table& table : tables_.all()) total += (table.tiers().*measure)();
  return total;
}

absl::Status MemoryBudget::EnsureFree(uint64_t bytes) {
  const auto used = [&] {
    uint64_t total = 0;
    for (const Table& table : tables_.all()) total += table.bytes();
    return total;
  };
  constexpr uint64_t kMinCopyBytes = 256 << 20;
  const uint64_t max_copy_bytes = budget_ > 0 ? limit() / 4 : std::max(kMinCopyBytes, used() / 4);
  WaitForSnapshots(max_copy_bytes);
  if (Total(&Tiers::is_fragmented) > 0) {
    const auto locks = workers_.LockAll();
    for (Table& table : tables_.all()) table.tiers().Compact();
    on_moved_();
  }
  // Read the reservations first: by the time a worker releases one, used() includes its bytes.
  if (const uint64_t reserved = reserved_; reserved + used() + bytes <= limit())
    return absl::OkStatus();
  workers_.Drain();
  while (used() + bytes > limit()) {
    PS_ASSIGN_OR_RETURN(const bool has_evicted, Total(&Tiers::slot_bytes) > 0 ? Evict() : false);
    WaitForSnapshots(has_evicted ? max_copy_bytes : 0);
    if (!has_evicted) break;
  }
  return absl::OkStatus();
}

void MemoryBudget::WaitForSnapshots(uint64_t until_bytes) {
  while (Total(&Tiers::snapshot_bytes) > until_bytes) {
    for (SnapshotWriter* writer : writers_) writer->Advance();
  }
}

absl::StatusOr<bool> MemoryBudget::Evict() {
  const auto locks = workers_.LockAll();
  PS_ASSIGN_OR_RETURN(const bool may_spill, spill_.Prepare(tables_));
  if (!may_spill) return false;
  on_moved_();
  // Enough to spare many requests a pause, and little enough to keep this one short.
  const double goal = std::min<uint64_t>(limit() / 16, 4 << 20);
  const double all = Total(&Tiers::slot_bytes);
  // New entries need some space, in which they can be referenced again before they are evicted.
  for (int round = 0; round < 16 && Total(&Tiers::evictable_bytes) < all / 8; ++round) {
    for (Table& table : tables_.all()) table.tiers().Age(std::min(1.0, goal / all));
  }
  const double share = std::min(1.0, goal / std::max<uint64_t>(1, Total(&Tiers::evictable_bytes)));
  for (Table& table : tables_.all()) PS_RETURN_IF_ERROR(table.tiers().Evict(share));
  // RocksDB's buffers come and go on many threads, and leave holes in their heaps.
  malloc_trim(0);
  return true;
}

absl::Status MemoryBudget::CheckTableCount(size_t count) const {
  if (is_default_ || count * kTableBytes <= budget_ / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("its memory budget of ", FormatBytes(budget_),
                                                   " is too small for ", Counted(count, "table"),
                                                   ". Raise --memory or server.memory."));
}

}  // namespace parashard
