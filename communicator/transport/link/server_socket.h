#pragma once

#include <memory>

#include "communicator/transport/link/linked_socket.h"

namespace parashard {

// Wraps a bound socket, which then grants its clients links.
//
// It opens its data port when the first client asks for a link over TCP. The client gets a ticket
// and new session keys inside its authenticated ZeroMQ connection. The data port reads nothing from
// a peer but a ticket, and closes the connection unless that is valid.
std::unique_ptr<Socket> WithServerLinks(Reactor& reactor, std::unique_ptr<Socket> inner,
                                        LinkSettings settings);

}  // namespace parashard
