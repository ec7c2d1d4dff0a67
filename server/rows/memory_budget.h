#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "server/rows/snapshot_writer.h"
#include "server/rows/spill_opener.h"
#include "server/rows/table_set.h"

namespace parashard {

// Fails if so many tables would leave too little of a budget that the user has set for their rows.
absl::Status CheckTableCount(const ServerOptions& options, size_t count);

// The pages for a partition's tables: huge ones, unless they would waste much of its budget.
PageSize PageSizeFor(const ServerOptions& options, const ServerShare& share);

// Keeps a partition's tables, and the copies that their snapshots make, within its share of the
// memory budget by evicting rows to the spill. Call it from the partition's thread, without the
// mutex of its rows.
class MemoryBudget {
 public:
  // `on_moved` is called whenever entries have moved.
  MemoryBudget(const ServerOptions& options, TableSet& tables, SpillOpener& spill,
               std::mutex& rows_mutex, SnapshotWriter& snapshots, SnapshotWriter& saves,
               std::function<void()> on_moved);

  // Frees memory until the tables can grow by `bytes`, by waiting for snapshots and by evicting. If
  // that is not enough, the tables exceed the budget: other partitions apply their shares of the
  // same call, so none may refuse it. Fails only if the spill does.
  absl::Status EnsureFree(uint64_t bytes);

  // Nothing may be written to the spill while a snapshot pins it. This waits until it has.
  void AwaitPin();

  // The most that EnsureFree should be asked for at once.
  uint64_t largest_request() const { return limit() / 4; }

 private:
  // What the tables may use.
  uint64_t limit() const;
  uint64_t used() const;
  template <typename Measure>
  uint64_t Total(Measure measure) const;
  void WaitForSnapshots(uint64_t until_bytes);
  // Returns false if the spill cannot take rows now.
  absl::StatusOr<bool> Evict();

  const uint64_t budget_;  // The whole server's, or 0 for none.
  TableSet& tables_;
  SpillOpener& spill_;
  std::mutex& rows_mutex_;
  SnapshotWriter& snapshots_;
  SnapshotWriter& saves_;
  const std::function<void()> on_moved_;
  uint64_t evictions_ = 0;
};

}  // namespace parashard
