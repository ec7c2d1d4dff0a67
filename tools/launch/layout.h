#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "communicator/transport/reserved_port.h"
#include "tools/launch/launch_settings.h"

namespace parashard {

// The addresses of one node's processes.
struct Node {
  // Picks this node's own, and adds the ports that must be reserved for them to `reserved`.
  static absl::StatusOr<Node> Reserve(const LaunchSettings& settings,
                                      std::vector<ReservedPort>& reserved);

  std::string Encode() const;
  static absl::StatusOr<Node> Decode(std::string_view text);

  std::vector<Endpoint> servers;
  std::vector<Endpoint> trainers;
  std::vector<Endpoint> rpc_workers;  // One for each trainer.
};

// One process to start: its role, its rank and the variables that tell it so.
struct ProcessSpec {
  std::string name;  // "server 1", "trainer 0" or "rank 3".
  bool is_server;
  uint32_t rank;
  std::map<std::string, std::string> environment;
};

// The processes of `nodes[own]`: its servers, and then its trainers.
absl::StatusOr<std::vector<ProcessSpec>> LayOut(const LaunchSettings& settings,
                                                const std::vector<Node>& nodes, uint32_t own);

}  // namespace parashard
