#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <utility>

#include "common/descriptor.h"

namespace parashard {

// Holds a loopback port, so that no one else is given it. A server can still bind it, as both
// set SO_REUSEADDR and this socket does not listen.
struct ReservedPort {
  static absl::StatusOr<ReservedPort> Take() {
    Descriptor fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        bind(fd.get(), generic, size) != 0 || getsockname(fd.get(), generic, &size) != 0) {
      return SystemError("cannot reserve a port on 127.0.0.1");
    }
    return ReservedPort{std::move(fd), ntohs(address.sin_port)};
  }

  Descriptor fd;
  uint16_t port;
};

}  // namespace parashard
