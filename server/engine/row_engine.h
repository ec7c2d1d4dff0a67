#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "server/config/options.h"
#include "server/engine/memory_budget.h"
#include "server/engine/recent_pulls.h"
#include "server/engine/snapshot_writer.h"
#include "server/engine/table_set.h"
#include "server/engine/worker_threads.h"

namespace parashard {

// Does a server's work on rows, in the order in which it is handed in and within its memory.
//
// A failure of the spill cancels `failure`. The tables are then in no state to go on from, and
// `on_done` is no longer called. Only one thread may call the methods.
class RowEngine {
 public:
  using Done = std::function<void()>;

  RowEngine(const ServerOptions& options, FileSystem& files, TableSet& tables, SpillOpener& spill,
            Cancellation& failure);
  ~RowEngine();

  // Each calls `on_done` on any thread, once all later work is sure to see its effect; unless it
  // gives an error: that the spill has failed.
  void Pull(std::vector<RowPart> parts, OnMissing missing, Done on_done);
  absl::Status Step(std::vector<PushWork> pushes, const Done& on_done);
  absl::Status Insert(std::vector<RowPart> parts, OnConflict existing, Done on_done);
  void Fetch(const RowPart& part, Done on_done);
  absl::Status WriteBack(const RowPart& part, Done on_done);

  // Adds a stored entry to a table that nothing else is working on.
  absl::Status Import(Table& table, const Entry& entry);

  // Waits for all work. While the result lives, the caller may touch rows but not move them.
  [[nodiscard]] auto Pause() { return lanes_.LockAll(); }
  // Waits for all work and all cuts. Until it hands in more, the caller may do anything.
  void Quiesce();

  SnapshotWriter& writer(SnapshotKind kind) {
    return kind == SnapshotKind::kSave ? saves_ : snapshots_;
  }
  const MemoryBudget& budget() const { return budget_; }

 private:
  using Work = std::function<absl::Status(ShardRange)>;

  // Makes room for what `parts` may add to memory, and gives how much that is. If it is too much
  // for once, Run makes the room piece by piece.
  absl::StatusOr<uint64_t> Reserve(std::span<const RowPart> parts, bool creates_rows);
  void Run(const Extent& extent, uint64_t growth, const Work& work, Done on_done);

  TableSet& tables_;
  Cancellation& failure_;
  RecentPulls recent_pulls_;
  uint64_t import_room_ = 0;
  WorkerThreads lanes_;
  SnapshotWriter snapshots_;
  SnapshotWriter saves_;
  MemoryBudget budget_;
};

}  // namespace parashard
