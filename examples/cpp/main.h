#pragma once

#include <iostream>

#include "communicator/transport/host.h"

// Runs `body(runtime)` on this process's real network, and gives the exit status.
template <typename Body>
int RunExample(Body body) {
  const auto host = parashard::Host::Start();
  const absl::Status outcome = host.ok() ? body((*host)->runtime()) : host.status();
  if (!outcome.ok()) std::cerr << outcome.message() << '\n';
  return outcome.ok() ? 0 : 1;
}
