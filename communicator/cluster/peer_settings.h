#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/os/environment.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// How an RPC worker or a rank of the collectives finds its peers.
struct PeerSettings {
  static constexpr uint32_t kMaxPeers = 65536;

  // Both fill in what `given` lacks from the variables that the launcher or an engine sets. An
  // error names the variable that is missing or that contradicts another.
  static absl::StatusOr<PeerSettings> ForRpc(PeerSettings given,
                                             const Variables& variables = ProcessVariable);
  static absl::StatusOr<PeerSettings> ForCollectives(const Variables& variables = ProcessVariable);

  std::optional<uint32_t> rank;
  std::optional<uint32_t> size;
  // Where rank 0 runs the rendezvous. A process that is alone needs none.
  std::optional<Endpoint> master;
  // Where this one listens. By default, a free port on the interface that reaches the master.
  std::optional<Endpoint> own;
  // A process with another id is refused.
  std::string job_id;

  // Not part of the API:

  // Only the rank and the size: 0 and 1 if no variable gives them.
  static absl::StatusOr<PeerSettings> PlaceFrom(const Variables& variables);
};

}  // namespace parashard
