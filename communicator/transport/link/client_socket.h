#pragma once

#include <memory>

#include "communicator/transport/link/linked_socket.h"

namespace parashard {

// Wraps a client's socket, which then asks its server for a link. It asks again, with exponential
// back-off, after a refusal and after a link has broken.
std::unique_ptr<Socket> WithClientLink(Reactor& reactor, std::unique_ptr<Socket> inner,
                                       LinkSettings settings);

}  // namespace parashard
