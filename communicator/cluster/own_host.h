#pragma once

#include <string>

#include "communicator/transport/endpoint.h"

namespace parashard {

// The name or address by which peers that can reach `peer_host` reach this machine.
inline absl::StatusOr<std::string> OwnHostFacing(const std::string& peer_host) {
  PS_ASSIGN_OR_RETURN(const std::string address, AddressFacing(peer_host));
  // A machine's own name may resolve to loopback there, and to its real address elsewhere.
  return address == "127.0.0.1" && peer_host != "localhost" ? peer_host : address;
}

}  // namespace parashard
