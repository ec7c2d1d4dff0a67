#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "common/telemetry/logger.h"
#include "server/partition/state_machine.h"
#include "server/wal/partition_folder.h"

namespace parashard {

// Lets a server's partitions take their snapshots in turn, so that only one at a time keeps copies
// of the rows that change. Thread-safe.
struct SnapshotTurn {
  std::atomic<bool> is_taken{false};
  // Has all partitions look for background work soon. Called on any thread.
  std::function<void()> wake;
};

// Makes a partition's state machine durable in its folder. It recovers from the newest snapshot and
// the write-ahead log, and takes snapshots so that the log can be truncated. Not thread-safe: call
// from the partition's thread.
class Storage {
 public:
  Storage(const PartitionContext& context, Logger log, SnapshotTurn& turn,
          std::unique_ptr<PartitionFolder> folder, StateMachine& state)
      : context_(context),
        log_(std::move(log)),
        turn_(turn),
        folder_(std::move(folder)),
        state_(state) {}
  // The executors must have stopped.
  ~Storage();

  // Brings a new state machine to the folder's state, and opens its log. Gives the number of
  // records replayed.
  absl::StatusOr<uint64_t> Recover();
  // Brings it to the state of a folder of format 1, and leaves the log closed.
  absl::Status RecoverFormat1();

  // Begins a log file. That is all that a new folder needs, if its state machine is new too.
  absl::Status OpenLog(uint64_t position);
  // For state that no log record has brought. Begins a log file, and waits until the snapshot is
  // durable. No other snapshot may be due.
  absl::Status TakeSnapshot();

  // Call between log records. Moves towards a snapshot if one is due, and waits for the disk only
  // if the log is growing faster than snapshots are written.
  void MaybeSnapshot();

  // For a clean stop, after the executors have stopped.
  void SealLog();

 private:
  absl::StatusOr<PartitionFolder::Replayed> Replay(const std::function<void()>& after_record);
  // The fewest bytes of log from one snapshot to the next.
  uint64_t min_log_growth() const;
  // Creates the log file that will follow the next snapshot, unless that has been done.
  // Thread-safe.
  void PrepareLogFile();
  // `on_done` is called on any thread.
  void StartSnapshot(const std::function<void(const absl::Status&)>& on_done);

  const PartitionContext context_;
  const Logger log_;
  SnapshotTurn& turn_;
  const std::unique_ptr<PartitionFolder> folder_;
  StateMachine& state_;
  // Added to the log's bytes_appended(), this gives its growth since the last snapshot began.
  int64_t log_offset_ = 0;
  bool has_turn_ = false;                // Until its snapshot starts.
  std::atomic<bool> holds_turn_{false};  // Until that is written.
  std::atomic<bool> is_writing_{false};
  std::mutex next_log_mutex_;
  std::unique_ptr<WritableFile> next_log_;
  std::atomic<bool> wants_next_log_{false};
};

}  // namespace parashard
