#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "communicator/transport/endpoint.h"

namespace parashard {

enum class LaunchMode {
  // The processes are `parashard train` itself. They share the launcher's standard streams, and
  // report their outcome over a LauncherLink.
  kLocalCluster,
  // The processes are any program. Each writes to a log file, and has only its exit status to
  // report.
  kUserProgram,
};

struct RestartPolicy {
  // The most restarts, of single servers and of the whole job together.
  uint32_t most = 0;
  // The flag or key that sets `most`, for messages.
  std::string setting;
  // Whether a process that exits with an error counts, or only one that is killed or frozen.
  bool after_errors = false;
  // Whether a server carries on where it was when it alone is started again.
  bool servers_recover = false;
  // Whether other servers take over from one that is lost. It is then always started again, and
  // that does not count as a restart.
  bool servers_have_replicas = false;
  // Whether the job goes on while a trainer is lost, and takes it in when it is started again.
  bool trainers_are_elastic = false;
  // What the program gets in addition when the whole job is started again.
  std::vector<std::string> arguments;
};

// A node's servers or its trainers: either a count, or the job's whole list, of which the node
// starts those at its own addresses.
struct ProcessSet {
  uint32_t count = 0;
  std::vector<Endpoint> listed;
};

// What one node runs, and how it finds the others.
struct LaunchSettings {
  // What messages call a launcher.
  std::string noun() const { return are_tasks ? "task" : "node"; }

  std::vector<std::string> program;
  // Whether the processes are told a TRAINING_ROLE.
  bool has_roles = false;
  ProcessSet servers;
  ProcessSet trainers;
  // CUDA's ordinals of the GPUs that the trainers of this host take in turn.
  std::vector<int> devices;
  // Where the first process on this host serves its metrics. The others take the ports after it.
  std::optional<Endpoint> metrics;

  uint32_t node_count = 1;
  std::optional<uint32_t> node_rank;
  std::optional<Endpoint> master;
  // The address by which others reach this node. Empty: the one that faces the master.
  std::string host;
  // Empty: a new one for each run.
  std::string job_id;
  // Whether the nodes are an engine's tasks, of which several may share a host.
  bool are_tasks = false;
  // Whether `master` was derived from the engine's variables, so that only task 0 may listen there.
  bool is_master_derived = false;
  // Under an engine, the number of launchers before this one on its host, of this job or another.
  uint32_t local_rank = 0;

  LaunchMode mode = LaunchMode::kLocalCluster;
  // Only for kUserProgram.
  std::string log_dir;
  RestartPolicy restarts;
};

}  // namespace parashard
