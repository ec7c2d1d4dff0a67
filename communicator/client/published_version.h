#pragma once

#include <cstdint>

#include "communicator/client/servers.h"

namespace parashard {

// A published version that all of a client's followers hold.
struct PublishedVersion {
  // Finds the newest one. If there is none, this waits for up to the peer time-out.
  static absl::StatusOr<PublishedVersion> Take(Servers& servers, const Interrupt& interrupt);

  uint64_t id = 0;
  uint64_t number = 0;
};

}  // namespace parashard
