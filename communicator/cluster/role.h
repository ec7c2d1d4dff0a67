#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/os/environment.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// "server 2" or "trainer 0".
std::string MemberName(bool is_server, uint32_t rank);

// "trainer 1", "trainer 1 and trainer 3", "trainer 1, trainer 2, trainer 3 and 40 more".
std::string TrainerNames(const std::vector<uint32_t>& ranks);

// What a process is in a parameter-server job: a server or a trainer, and which one.
struct Role {
  static constexpr uint32_t kMaxTrainers = 65536;

  // Reads Paddle's role variables. An engine's task is a trainer if they list the servers. Any
  // other process has no role without TRAINING_ROLE. An error names the variable that is missing or
  // that contradicts another.
  static absl::StatusOr<std::optional<Role>> FromVariables(const Variables& variables);

  // The variables from which a child process reads this role.
  std::map<std::string, std::string> ToVariables() const;

  std::string name() const { return MemberName(is_server, rank); }

  // A host that this process reaches the servers or their coordinator at.
  std::string first_host() const;

  // Where a server binds.
  const Endpoint& listen_endpoint() const { return listen ? *listen : servers[rank]; }

  bool is_server = false;
  uint32_t rank = 0;
  uint32_t trainer_count = 1;
  std::vector<Endpoint> servers;
  std::string job_id;
  // From PARASHARD_COORDINATOR, unless empty. A trainer then needs no list of servers, and a server
  // that has none gets one of only itself.
  std::string coordinator;
  bool is_listed = true;  // False for such a server.
  // From PARASHARD_LISTEN, for a server that is known by another address than it binds.
  std::optional<Endpoint> listen;
};

inline constexpr char kCoordinatorVariable[] = "PARASHARD_COORDINATOR";
// The coordinator that it names, or "".
std::string NamedCoordinator(const Variables& variables);

inline bool IsEtcdUrl(std::string_view text) { return text.starts_with("etcd://"); }

// The address that POD_IP and PADDLE_PORT give this process.
absl::StatusOr<Endpoint> OwnEndpoint(const Variables& variables);

// PARASHARD_LISTEN, if it is set: HOST:PORT, or HOST with the port of `listed`.
absl::StatusOr<std::optional<Endpoint>> ReadListen(const Variables& variables,
                                                   const Endpoint& listed);

}  // namespace parashard
