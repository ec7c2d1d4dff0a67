#pragma once

// A snapshot is a folder with all of a partition's state at one position of its log. It serves for
// recovery, and for copying the partition to another server.

#include <functional>
#include <string>

#include "server/partition/state_machine.h"

namespace parashard {

// Writes the files of a snapshot to the new `folder` in the background, while the partition goes
// on. `on_done` gets what describes them, on any thread. Call this between log records, while the
// writer for SnapshotKind::kRecovery is idle.
void WriteSnapshot(FileSystem& files, StateMachine& state, const std::string& folder,
                   std::function<void(absl::StatusOr<proto::SnapshotT>)> on_done);

// Brings a new state machine, whose log has no file, to the snapshot's state. It then no longer
// needs `folder`.
absl::Status RestoreSnapshot(const PartitionContext& context, StateMachine& state,
                             const std::string& folder, const proto::SnapshotT& snapshot);

}  // namespace parashard
