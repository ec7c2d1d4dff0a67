#pragma once

#include <memory>

#include "communicator/transport/network.h"
#include "communicator/transport/security/network_settings.h"

namespace parashard {

// The real network: ROUTER and DEALER sockets over TCP, and ipc:// within a host, with links beside
// them (link/link.h).
absl::StatusOr<std::unique_ptr<Network>> StartZmqNetwork(const NetworkSettings& settings);

}  // namespace parashard
