#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "checkpoint/part.h"
#include "common/concurrency/executor.h"
#include "server/rows/worker_threads.h"
#include "table/frozen_table.h"

namespace parashard {

// Writes copy-on-write snapshots of tables to part files in the background, one set of tables at a
// time, while the worker threads go on. Call it from the dispatcher thread, and never while holding
// a lock of WorkerThreads.
class SnapshotWriter {
 public:
  using Parts = std::vector<std::unique_ptr<proto::PartT>>;
  // Gets a part for each table, on any thread.
  using Done = std::function<void(absl::StatusOr<Parts>)>;

  SnapshotWriter(SnapshotKind kind, FileSystem& files, WorkerThreads& workers,
                 std::unique_ptr<Executor> executor)
      : kind_(kind), files_(files), workers_(workers), executor_(std::move(executor)) {}

  // The writer must be idle.
  void Start(std::vector<FrozenTable> tables, ShardRange shards, std::string folder, Done on_done);

  // If the writer is busy, returns once it has written a little more, on this thread or its own.
  void Advance();
  // Returns once it is idle.
  void Finish();
  // Abandons the work for good.
  void Stop() { executor_->Stop(); }

 private:
  struct Work {
    std::vector<FrozenTable> tables;
    ShardRange shards;
    std::string folder;
    Done on_done;

    Parts parts;  // One for each table that is done.
    std::unique_ptr<PartWriter> writer;
    uint32_t next_shard = 0;
    // After an error the remaining shards are still taken, so that the tables stop copying.
    absl::Status status;
  };

  void RunInBackground();
  // Needs the mutex.
  void WriteSome();
  absl::Status WriteShard(const FrozenTable& table, uint32_t shard, EntryList taken);
  absl::StatusOr<proto::PartT> FinishPart(const FrozenTable& table);

  const SnapshotKind kind_;
  FileSystem& files_;
  WorkerThreads& workers_;
  std::mutex mutex_;
  std::unique_ptr<Work> work_;
  std::atomic<bool> is_busy_{false};
  std::atomic<uint32_t> writes_{0};  // How often the background has let go of the mutex.
  const std::unique_ptr<Executor> executor_;
};

}  // namespace parashard
