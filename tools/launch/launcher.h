#pragma once

#include "common/concurrency/cancellation.h"
#include "common/os/termination.h"
#include "communicator/transport/runtime.h"
#include "tools/launch/launch_settings.h"

namespace parashard {

// Starts and supervises one node's share of a job, as torchrun does.
struct Launcher {
  // Runs the program once for each of this node's processes, with its rank in the environment, and
  // waits until all trainers of the job have succeeded. At a failure on any node it restarts the
  // job, if the policy allows. Otherwise, or upon cancellation, it stops the rest and says why.
  // After SIGTERM it first lets the trainers, and then the servers, end by themselves.
  // None of the processes outlives the call, or this process.
  absl::Status Run(const Cancellation& cancellation, Termination& termination) const;

  LaunchSettings settings;
  // How long a process may be frozen, or stay after the trainers have finished.
  Seconds peer_timeout{30};
  Logger log;
  // Needed only with several nodes.
  const Runtime* runtime = nullptr;
  // Unless null, starts a coordinator in this process for each run, and gives its address.
  std::function<absl::StatusOr<std::string>()> start_coordinator;
};

}  // namespace parashard
