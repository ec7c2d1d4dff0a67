#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "communicator/transport/runtime.h"
#include "server/partition/state_machine.h"
#include "server/wal/folder.h"

namespace parashard {

// Keeps a ledger in a server's folder: recovers it, and bounds its log with snapshots. With no
// folder, or no log, it does only what is left of that. Not thread-safe.
class Storage {
 public:
  // `folder` may be null.
  Storage(const Runtime& runtime, const ServerOptions& options, ServerFolder* folder,
          SpillOpener& spill, StateMachine& ledger, Cancellation& failure)
      : runtime_(runtime),
        options_(options),
        folder_(folder),
        spill_(spill),
        ledger_(ledger),
        failure_(failure) {}
  // Abandons a snapshot that is under way, and seals the log.
  ~Storage();

  // Brings a new ledger to the folder's state, and opens its journal.
  absl::Status Recover();

  // Call between events. Starts a snapshot if one is due, and waits if the last has fallen behind.
  void KeepUp();

  // Replaces the tables, and answers `change` once that is durable.
  void Load(uint64_t client, Change change);

 private:
  absl::Status Restore(const proto::SnapshotT& snapshot);
  absl::Status RestoreSpill(const proto::SnapshotT& snapshot);
  absl::Status RestoreEntries(const proto::SnapshotT& snapshot);
  absl::Status NextLogFile(uint64_t position);
  // Of the log, from one snapshot to the next.
  uint64_t least_growth() const;
  // `on_done` is called on any thread.
  void StartSnapshot(const std::function<void(const absl::Status&)>& on_done);
  absl::Status PinSpill(const std::string& draft, proto::SnapshotT& snapshot);
  void ClearTables(uint64_t client);

  const Runtime& runtime_;
  const ServerOptions& options_;
  ServerFolder* const folder_;
  SpillOpener& spill_;
  StateMachine& ledger_;
  Cancellation& failure_;
  // Since the last snapshot began, the log has grown by the journal's bytes plus these.
  int64_t log_offset_ = 0;
};

}  // namespace parashard
