#pragma once

// The defaults that a server derives from its host.

#include <cstdint>
#include <string>

#include "common/os/environment.h"
#include "communicator/cluster/role.h"
#include "server/config/options.h"

namespace parashard {

// The processes that share the memory of a server's host.
struct HostShare {
  // For the server `role`, by the addresses of its job's members.
  static HostShare Of(const Role& role, const Variables& variables);
  // For a server outside a job, which listens at `endpoint`.
  static HostShare Of(const Endpoint& endpoint);

  uint32_t servers = 1;
  bool has_trainers = false;
};

// The servers divide three quarters of `limit` among them, or half if trainers run beside them.
// Each one's part also has to hold the program and the messages in flight.
uint64_t DefaultBudget(uint64_t limit, HostShare share);

// Sets the default budget, the threads and the temporary folders, and adds the allowed folders of
// PARASHARD_ALLOW_DIRS.
void ApplyHostDefaults(ServerOptions& options, HostShare share);

// For a process that does nothing but serve. Limits the freed memory that the allocator keeps,
// unless the default budget is large, and sets the advice to print if memory runs out.
void ConfigureServerProcess(const ServerOptions& options);

// The folder of a server that listens at the fixed address `endpoint`. Creates its parent, which
// only this user may enter.
absl::StatusOr<std::string> DefaultServerFolder(const Endpoint& endpoint,
                                                const Variables& variables);

// Options that have this machine's name, or PARASHARD_MACHINE, and its boot.
ClusterOptions ClusterOnThisMachine(const Variables& variables);

// Fails if there are too few servers for so many replicas.
absl::Status CheckReplicas(uint32_t replicas, size_t servers);

}  // namespace parashard
