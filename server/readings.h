#pragma once

#include <optional>

#include "common/telemetry/metrics.h"
#include "server/partition/state_machine.h"
#include "server/wal/folder.h"

namespace parashard {

// What a server's metrics tell of its tables, steps and folder. For the ledger's own thread; the
// lanes may be at work. `usage` is absent if it has no folder.
Readings ReadServer(StateMachine& ledger, const std::optional<ServerFolder::Usage>& usage,
                    uint64_t memory_budget);

}  // namespace parashard
