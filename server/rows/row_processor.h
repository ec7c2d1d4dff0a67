#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "server/config/options.h"
#include "server/rows/memory_budget.h"
#include "server/rows/recent_pulls.h"
#include "server/rows/snapshot_writer.h"
#include "server/rows/table_set.h"
#include "server/rows/worker_threads.h"

namespace parashard {

// Runs a server's work on rows on the worker threads, in the order of submission and within the
// memory budget.
//
// A failure of the spill cancels `failure`. The tables are then unusable, and no `on_done` is
// called any more. Not thread-safe: call from the dispatcher thread.
class RowProcessor {
 public:
  using Done = std::function<void()>;

  RowProcessor(const ServerOptions& options, FileSystem& files, TableSet& tables,
               SpillOpener& spill, Cancellation& failure);
  ~RowProcessor();

  // Each of these calls `on_done`, on any thread, once all later work is sure to see its effect.
  // For Push, that may be before the rows have changed. An error means that the spill has failed.
  void Pull(std::vector<RowPart> parts, OnMissing on_missing, Done on_done);
  absl::Status Push(std::vector<PushWork> pushes, const Done& on_done);
  absl::Status Insert(std::vector<RowPart> parts, OnConflict on_conflict, Done on_done);
  void Fetch(const RowPart& part, Done on_done);
  absl::Status WriteBack(const RowPart& part, Done on_done);

  // Adds a stored entry to a table that nothing else is working on.
  absl::Status Import(Table& table, const Entry& entry);

  // Waits for all work. While the result lives, the caller may touch rows but not move them.
  [[nodiscard]] auto Pause() { return workers_.LockAll(); }
  // Waits for all work and all snapshots. The caller then has the tables to itself until it submits
  // more.
  void Quiesce();

  SnapshotWriter& writer(SnapshotKind kind) {
    return kind == SnapshotKind::kSave ? saves_ : snapshots_;
  }
  const MemoryBudget& budget() const { return budget_; }

 private:
  using Work = std::function<absl::Status(ShardRange)>;

  // Frees the memory that `parts` may add, and returns that amount. If it is too much to free at
  // once, Run frees it piece by piece.
  absl::StatusOr<uint64_t> PrepareMemory(std::span<const RowPart> parts, bool creates_rows);
  void Run(const WorkExtent& extent, uint64_t growth, const Work& work, Done on_done);

  TableSet& tables_;
  Cancellation& failure_;
  RecentPulls recent_pulls_;
  uint64_t import_bytes_left_ = 0;
  WorkerThreads workers_;
  SnapshotWriter snapshots_;
  SnapshotWriter saves_;
  MemoryBudget budget_;
};

}  // namespace parashard
