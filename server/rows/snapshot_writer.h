#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "checkpoint/part.h"
#include "common/concurrency/executor.h"
#include "table/frozen_table.h"
#include "table/index/shards.h"

namespace parashard {

// Writes copy-on-write snapshots of a partition's tables to part files in the background, one set
// of tables at a time, while the partition goes on. Call it from the partition's thread, and never
// while holding the mutex of its rows.
class SnapshotWriter {
 public:
  using Parts = std::vector<std::unique_ptr<proto::PartT>>;
  // Gets a part for each table, on any thread.
  using Done = std::function<void(absl::StatusOr<Parts>)>;

  using Prepare = std::function<absl::Status()>;

  // `rows_mutex` guards the tables' entries. `executor` may serve other writers too, and must be
  // stopped before this is destroyed.
  SnapshotWriter(SnapshotKind kind, FileSystem& files, std::mutex& rows_mutex, Executor& executor)
      : kind_(kind), files_(files), rows_mutex_(rows_mutex), executor_(executor) {}

  // The writer must be idle. `prepare`, unless null, runs first, on any thread.
  void Start(std::vector<FrozenTable> tables, ShardRange shards, std::string folder,
             Prepare prepare, Done on_done);

  bool is_busy() const { return is_busy_; }
  bool is_preparing() const { return is_preparing_; }

  // If the writer is busy, returns once it has written a little more, on this thread or its own.
  void Advance();
  // Returns once it is idle.
  void Finish();

 private:
  struct Work {
    std::vector<FrozenTable> tables;
    ShardRange shards;
    std::string folder;
    Prepare prepare;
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
  std::mutex& rows_mutex_;
  Executor& executor_;
  std::mutex mutex_;
  std::unique_ptr<Work> work_;
  std::atomic<bool> is_busy_{false};
  std::atomic<bool> is_preparing_{false};
  std::atomic<uint32_t> writes_{0};  // How often the background has let go of the mutex.
};

}  // namespace parashard
