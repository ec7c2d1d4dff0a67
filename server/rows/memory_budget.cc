#include "server/rows/memory_budget.h"

#include <malloc.h>

#include <algorithm>
#include <limits>

#include "common/text.h"

namespace parashard {
namespace {

// The memory of an empty table that may have candidates.
constexpr uint64_t kTableBytes = 384 << 10;

// What the tables of a whole server may use.
uint64_t ServerLimit(uint64_t budget, uint32_t shards) {
  if (budget == 0) return std::numeric_limits<uint64_t>::max() / 2;
  // The rest is for an index that is being replaced, for a partition whose spill is being pinned,
  // and for the shards that snapshots are writing.
  const uint64_t usable = budget - budget / 64 - 2 * std::min(budget / 16, budget / shards);
  // RocksDB does not count its compactions, nor the holes that it leaves in the heap.
  return usable - SpillMemory(budget) - std::min<uint64_t>(budget / 16, 512 << 20);
}

}  // namespace

absl::Status CheckTableCount(const ServerOptions& options, size_t count) {
  const uint64_t budget = options.storage.memory;
  if (budget == 0 || count * kTableBytes <= budget / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("its memory budget of ", FormatBytes(budget),
                                                   " is too small for ", Counted(count, "table"),
                                                   ". Raise --memory or server.memory."));
}

PageSize PageSizeFor(const ServerOptions& options, const ServerShare& share) {
  constexpr uint64_t kLargeShare = 128 << 20;
  const bool is_small = options.budget() > 0 && share.Of(options.budget()) < kLargeShare;
  return is_small ? PageSize::kOrdinary : PageSize::kHuge;
}

MemoryBudget::MemoryBudget(const ServerOptions& options, TableSet& tables, SpillOpener& spill,
                           std::mutex& rows_mutex, SnapshotWriter& snapshots, SnapshotWriter& saves,
                           std::function<void()> on_moved)
    : budget_(options.budget()),
      tables_(tables),
      spill_(spill),
      rows_mutex_(rows_mutex),
      snapshots_(snapshots),
      saves_(saves),
      on_moved_(std::move(on_moved)) {}

uint64_t MemoryBudget::limit() const {
  return tables_.share().Of(ServerLimit(budget_, tables_.share().all_shards()));
}

uint64_t MemoryBudget::used() const {
  uint64_t total = 0;
  for (const Table& table : tables_.all()) total += table.bytes();
  return total;
}

template <typename Measure>
uint64_t MemoryBudget::Total(Measure measure) const {
  uint64_t total = 0;
  for (Table& table : tables_.all()) total += (table.tiers().*measure)();
  return total;
}

absl::Status MemoryBudget::EnsureFree(uint64_t bytes) {
  constexpr uint64_t kMinCopyBytes = 256 << 20;
  const uint64_t limit = this->limit();
  const uint64_t max_copy_bytes =
      budget_ > 0 ? limit / 4 : std::max(tables_.share().Of(kMinCopyBytes), used() / 4);
  WaitForSnapshots(max_copy_bytes);
  if (Total(&Tiers::is_fragmented) > 0) {
    const std::lock_guard lock(rows_mutex_);
    for (Table& table : tables_.all()) table.tiers().Compact();
    on_moved_();
  }
  while (used() + bytes > limit) {
    if (snapshots_.is_preparing() && used() + bytes <= limit + limit / 8) break;
    AwaitPin();
    PS_ASSIGN_OR_RETURN(const bool has_evicted, Total(&Tiers::slot_bytes) > 0 ? Evict() : false);
    WaitForSnapshots(has_evicted ? max_copy_bytes : 0);
    if (!has_evicted) break;
  }
  return absl::OkStatus();
}

void MemoryBudget::AwaitPin() {
  while (snapshots_.is_preparing()) snapshots_.Advance();
}

void MemoryBudget::WaitForSnapshots(uint64_t until_bytes) {
  while (Total(&Tiers::snapshot_bytes) > until_bytes) {
    snapshots_.Advance();
    saves_.Advance();
  }
}

absl::StatusOr<bool> MemoryBudget::Evict() {
  const std::lock_guard lock(rows_mutex_);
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
  if (++evictions_ % kMaxPartitions == 0) malloc_trim(0);
  return true;
}

}  // namespace parashard
