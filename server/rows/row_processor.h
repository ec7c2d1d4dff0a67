#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/concurrency/cancellation.h"
#include "server/config/options.h"
#include "server/rows/memory_budget.h"
#include "server/rows/recent_pulls.h"
#include "server/rows/snapshot_writer.h"
#include "server/rows/table_set.h"

namespace parashard {

// What a partition borrows from its server. All of it must outlive the partition, and the executors
// must be stopped before the partition is destroyed.
struct PartitionContext {
  const ServerOptions& options;
  FileSystem& files;
  SpillOpener& spill;
  Cancellation& failure;
  const std::atomic<uint32_t>& server_shards;  // Of all its partitions together.
  Executor& snapshots;
  Executor& saves;
  Executor& log_writer;
};

// Does a partition's work on rows, within the memory budget and beside its snapshot writers.
//
// An error means that the spill has failed. It also cancels the context's `failure`, as the tables
// are then unusable. Not thread-safe: call from the partition's thread.
class RowProcessor {
 public:
  RowProcessor(const PartitionContext& context, TableSet& tables);

  // Only notes a step, so that it can be acknowledged before it is applied. Every other method
  // applies it first, and so does ApplyPushes.
  void Push(std::vector<PushWork> step);
  void ApplyPushes();

  absl::Status Pull(std::vector<RowPart> parts, OnMissing on_missing);
  absl::Status Insert(std::span<const RowPart> parts, OnConflict on_conflict);
  absl::Status Fetch(const RowPart& part);
  absl::Status WriteBack(const RowPart& part);

  // Runs work that may change, move and delete entries in both tiers, while snapshots go on.
  absl::Status Sweep(absl::FunctionRef<absl::Status()> work);
  // Whether Sweep would have to wait for the disk.
  bool is_pinning() const { return snapshots_.is_preparing(); }

  // Adds a stored entry to a table of which no snapshot is being written.
  absl::Status Import(Table& table, const Entry& entry);

  // While the result lives, the caller may touch rows but not move them.
  [[nodiscard]] std::unique_lock<std::mutex> Pause();
  // Waits for all snapshots. The caller then has the tables to itself.
  void Quiesce();

  SnapshotWriter& writer(SnapshotKind kind) {
    return kind == SnapshotKind::kSave ? saves_ : snapshots_;
  }

 private:
  using Work = absl::FunctionRef<absl::Status(ShardRange)>;

  // Frees the memory that may be added, and runs the work. If that is too much to free at once, it
  // does both for a few shards at a time. Otherwise `before` runs in between, if given.
  absl::Status Run(uint64_t growth, Work work, absl::FunctionRef<void()> before = [] {});

  TableSet& tables_;
  Cancellation& failure_;
  std::vector<PushWork> unapplied_;
  RecentPulls recent_pulls_;
  uint64_t import_bytes_left_ = 0;
  // Held while rows are touched, as the writers copy a shard at a time on threads of their own.
  std::mutex mutex_;
  SnapshotWriter snapshots_;
  SnapshotWriter saves_;
  MemoryBudget budget_;
};

}  // namespace parashard
