#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "communicator/transport/runtime.h"
#include "server/partition/state_machine.h"
#include "server/wal/folder.h"

namespace parashard {

// Makes the state machine durable in a server's folder. It recovers from the newest snapshot and
// the write-ahead log, and takes snapshots so that the log can be truncated. Without a log, only
// Load does anything. Not thread-safe: call from the dispatcher thread.
class Storage {
 public:
  // `folder` may be null.
  Storage(const Runtime& runtime, const ServerOptions& options, ServerFolder* folder,
          SpillOpener& spill, StateMachine& state, Cancellation& failure)
      : runtime_(runtime),
        options_(options),
        folder_(folder),
        spill_(spill),
        state_(state),
        failure_(failure) {}
  // Abandons a snapshot that is under way, and seals the log.
  ~Storage();

  // Brings a new state machine to the folder's state, and opens its log.
  absl::Status Recover();

  // Call between log records. Starts a snapshot if one is due, after waiting for the previous one.
  void MaybeSnapshot();

  // Replaces the tables, and answers `change` once that is durable.
  void Load(uint64_t client, Change change);

 private:
  absl::Status Restore(const proto::SnapshotT& snapshot);
  absl::Status RestoreSpill(const proto::SnapshotT& snapshot);
  absl::Status RestoreEntries(const proto::SnapshotT& snapshot);
  absl::Status NextLogFile(uint64_t position);
  // The fewest bytes of log from one snapshot to the next.
  uint64_t min_log_growth() const;
  // `on_done` is called on any thread.
  void StartSnapshot(const std::function<void(const absl::Status&)>& on_done);
  absl::Status PinSpill(const std::string& draft, proto::SnapshotT& snapshot);
  void ClearTables(uint64_t client);

  const Runtime& runtime_;
  const ServerOptions& options_;
  ServerFolder* const folder_;
  SpillOpener& spill_;
  StateMachine& state_;
  Cancellation& failure_;
  // Added to the log's bytes_written(), this gives its growth since the last snapshot began.
  int64_t log_offset_ = 0;
};

}  // namespace parashard
