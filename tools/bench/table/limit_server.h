#pragma once

// The machine's limit for the `table` workload: a server of one thread that does only its memory
// accesses and arithmetic. It checks nothing, has a fixed capacity, and expects each push to bring
// the keys of the pull before it. A call goes in pieces, so that both processes work at once.

#include <memory>
#include <string>

#include "tools/bench/table/table_system.h"

namespace parashard {

// This program calls RunLimitServer when given this flag and "shm" or "zmq".
inline constexpr char kLimitServerFlag[] = "--limit-server";

[[noreturn]] void RunLimitServer(const std::string& transport);

// Its client takes shared memory for kOneHost, and otherwise ZeroMQ over TCP in the clear.
absl::StatusOr<std::unique_ptr<TableSystem>> StartLimitSystem(Route route);

}  // namespace parashard
