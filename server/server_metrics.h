#pragma once

#include <optional>

#include "common/telemetry/metrics.h"
#include "server/partition/state_machine.h"
#include "server/wal/folder.h"

namespace parashard {

// Collects a server's metrics of its tables, steps and folder. TableService publishes them
// periodically. Call from the dispatcher thread; the worker threads may be running. `usage` is
// absent if the server has no folder.
CollectedMetrics CollectServerMetrics(StateMachine& state,
                                      const std::optional<ServerFolder::Usage>& usage,
                                      uint64_t memory_budget);

}  // namespace parashard
