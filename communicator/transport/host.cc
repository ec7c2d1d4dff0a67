#include "communicator/transport/host.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <mutex>
#include <utility>

#include "common/os/descriptor.h"
#include "common/printable.h"
#include "communicator/cluster/engine.h"
#include "communicator/transport/metrics_endpoint.h"
#include "communicator/transport/zmq/zmq_network.h"

namespace parashard {
namespace {

// The network thread logs too, so a reader that has stalled misses lines instead of stopping it.
void LogToStandardError(std::string_view line) {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT) return;
  const std::string text =
      absl::StrCat("parashard: ", Printable(line, kLinesAndTabs)).substr(0, PIPE_BUF - 1) + "\n";
  WriteAll(STDERR_FILENO, text, "the log").IgnoreError();
}

}  // namespace

struct Host::SharedMetrics {
  const std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>();
  std::unique_ptr<MetricsEndpoint> endpoint;
};

absl::StatusOr<std::shared_ptr<Host::SharedMetrics>> Host::StartMetrics(const Variables& variables,
                                                                        const Logger& log) {
  auto fresh = std::make_shared<SharedMetrics>();
  if (variables(kMetricsVariable).empty()) return fresh;
  PS_ASSIGN_OR_RETURN(Endpoint address,
                      At(kMetricsVariable, Endpoint::Parse(variables(kMetricsVariable))));
  // The tasks of one host all have the same variable.
  const uint32_t port = address.port == 0 ? 0 : address.port + EngineLocalRank(variables);
  if (!std::in_range<uint16_t>(port)) {
    return Invalid(kMetricsVariable, " is ", address.ToString(), ", which leaves no port for task ",
                   EngineLocalRank(variables), " of this host");
  }
  address.port = port;

  // The port is the whole process's, and a forked child leaves it to its parent.
  static const pid_t owner = getpid();
  if (owner != getpid()) return fresh;
  static std::mutex mutex;
  static std::weak_ptr<SharedMetrics> shared;
  const std::lock_guard lock(mutex);
  if (std::shared_ptr<SharedMetrics> running = shared.lock()) return running;
  shared = fresh;
  // A program's own children inherit the variable, and must not fail for that.
  auto endpoint = MetricsEndpoint::Start(address, fresh->metrics);
  log(endpoint.ok() ? (*endpoint)->Announcement()
                    : absl::StrCat(kMetricsVariable, ": ", endpoint.status().message()));
  if (endpoint.ok()) fresh->endpoint = *std::move(endpoint);
  return fresh;
}

absl::StatusOr<std::unique_ptr<Host>> Host::Start(Logger log, const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const Timeouts timeouts, Timeouts::FromVariables(variables));
  PS_ASSIGN_OR_RETURN(NetworkSettings settings, NetworkSettings::FromVariables(variables));
  settings.link_timeout = timeouts.peer / 3;
  if (!log) log = LogToStandardError;
  PS_ASSIGN_OR_RETURN(auto metrics, StartMetrics(variables, log));
  RaiseDescriptorLimit();
  PS_ASSIGN_OR_RETURN(auto network, StartZmqNetwork(settings));
  return std::unique_ptr<Host>(
      new Host(std::move(network), timeouts, std::move(log), std::move(metrics)));
}

Host::Host(std::unique_ptr<Network> network, const Timeouts& timeouts, Logger log,
           std::shared_ptr<SharedMetrics> metrics)
    : metrics_(std::move(metrics)),
      network_(std::move(network)),
      runtime_{*network_, clock_, files_, timeouts, std::move(log), metrics_->metrics} {}

}  // namespace parashard
