#pragma once

#include <memory>

#include "common/status.h"
#include "common/telemetry/metrics.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// Answers /metrics, /healthz and /readyz over plain HTTP, to anyone, until it is destroyed.
class MetricsEndpoint {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(
      const Endpoint& endpoint, std::shared_ptr<const Metrics> metrics);
  virtual ~MetricsEndpoint() = default;

  // A line for the log, with the port that was picked if 0 was asked for.
  virtual std::string Announcement() const = 0;
};

}  // namespace parashard
