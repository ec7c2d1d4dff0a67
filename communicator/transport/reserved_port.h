#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <utility>

#include "common/os/descriptor.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// Holds a free port, so that no one else is given it. A server can still bind it, as both
// set SO_REUSEADDR and this socket does not listen.
struct ReservedPort {
  // Fails unless `host` is this machine.
  static absl::StatusOr<ReservedPort> Take(const std::string& host = "127.0.0.1") {
    PS_ASSIGN_OR_RETURN(SocketAddress address, SocketAddress::Of({host, 0}));
    Descriptor fd(socket(address.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        bind(fd.get(), address.get(), address.size) != 0) {
      return SystemError("cannot reserve a port on " + host);
    }
    PS_ASSIGN_OR_RETURN(const Endpoint bound, LocalEndpoint(fd.get()));
    return ReservedPort{std::move(fd), bound.port, host};
  }

  Descriptor fd;
  uint16_t port;
  std::string host;
};

}  // namespace parashard
