#pragma once

#include "common/clock.h"
#include "common/io/file_system.h"
#include "common/telemetry/logger.h"
#include "common/telemetry/metrics.h"
#include "communicator/transport/network.h"
#include "communicator/transport/timeouts.h"

namespace parashard {

// The dependencies that are injected into everything that does I/O: network, clock, files, log and
// metrics. Tests put fakes here, and run a cluster in one process. It must outlive whatever it is
// given to.
struct Runtime {
  // For traffic that carries code to run.
  Runtime Encrypted() const { return {network.Encrypted(), clock, files, timeouts, log, metrics}; }

  Network& network;
  const Clock& clock;
  FileSystem& files;
  Timeouts timeouts;
  Logger log;
  std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>();
};

}  // namespace parashard
