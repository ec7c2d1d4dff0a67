#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/os/environment.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// This process's rank among the tasks that an engine has started. An engine is an external
// launcher: torchrun, Open MPI or a Slurm step.
struct Engine {
  static constexpr uint32_t kMaxTasks = 65536;

  // One job may have all of these rendezvous at once, so each has a port of its own.
  enum class RendezvousKind { kLaunchers, kCollectives, kRpc };

  // Reads the innermost engine's variables. Gives nothing if there is none, if PARASHARD_ENGINE is
  // "none", or if Paddle's variables give this process its rank. An error names the variable at
  // fault.
  static absl::StatusOr<std::optional<Engine>> FromVariables(const Variables& variables);

  // On task 0's host, at a port that `job_id` decides. Fails if that host is not known.
  absl::StatusOr<Endpoint> RendezvousEndpoint(RendezvousKind kind) const;

  // Fails if PADDLE_TRAINERS_NUM is set, and is not the number of tasks.
  absl::Status CheckTrainerCount(const Variables& variables) const;

  std::string name;  // "Slurm", "torchrun" or "Open MPI".
  uint32_t rank = 0;
  uint32_t size = 1;
  uint32_t local_rank = 0;
  // The tasks on this host. Under Slurm it is the mean of all hosts, rounded up.
  uint32_t local_size = 1;
  // That of PADDLE_MASTER, or else task 0's. Empty if the engine does not say.
  std::string master_host;
  // The same in all tasks, and different for jobs that run side by side.
  std::string job_id;
};

// This task's rank among those on its host. It is 0 wherever `Engine::FromVariables` gives none.
uint32_t EngineLocalRank(const Variables& variables = ProcessVariable);

// This process's GPU. The tasks of a host share the GPUs of FLAGS_selected_gpus round-robin, or
// else the GPUs that they can see.
absl::StatusOr<int> SelectedGpu(const Variables& variables = ProcessVariable);

}  // namespace parashard
