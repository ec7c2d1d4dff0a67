#pragma once

#include <memory>
#include <string>
#include <utility>

#include "common/status.h"
#include "common/telemetry/metrics.h"
#include "communicator/transport/http_listener.h"

namespace parashard {

// Answers /metrics, /healthz and /readyz over plain HTTP, to anyone, until it is destroyed.
class MetricsEndpoint {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(
      const Endpoint& endpoint, std::shared_ptr<const Metrics> metrics);
  explicit MetricsEndpoint(std::unique_ptr<HttpListener> listener)
      : listener_(std::move(listener)) {}

  // A line for the log, with the port that was picked if 0 was asked for.
  std::string Announcement() const;

 private:
  const std::unique_ptr<HttpListener> listener_;
};

}  // namespace parashard
