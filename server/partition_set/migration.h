#pragma once

#include "server/partition/state_machine.h"
#include "server/wal/server_folder.h"

namespace parashard {

// Migrates a folder of format 1, whose state `whole` has recovered. It writes a snapshot of each
// partition, with the rows of both tiers, and then commits them. Until then the folder is
// unchanged.
//
// Tables keep every bit, and the history that the next delta needs. Sessions and step groups end,
// as no client of that format's release can talk to this one.
absl::Status MigrateFormat1(FileSystem& files, StateMachine& whole, ServerFolder& folder);

}  // namespace parashard
