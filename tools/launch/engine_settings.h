#pragma once

// The launch settings that come from an engine (Slurm, torchrun or Open MPI) and from the
// environment.

#include <string>

#include "common/os/environment.h"
#include "communicator/cluster/engine.h"
#include "communicator/transport/host.h"
#include "tools/launch/launch_settings.h"

namespace parashard {

// Makes each of the engine's tasks a node, and fills in the rank, master and job id if not given.
absl::Status MakeTasksNodes(const Engine& engine, const Variables& variables,
                            LaunchSettings& settings);

// Sets `metrics` and `local_rank`.
absl::Status ReadHostShare(const Variables& variables, LaunchSettings& settings);

}  // namespace parashard
