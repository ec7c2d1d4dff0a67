#include "communicator/transport/host.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "common/descriptor.h"
#include "communicator/transport/zmq_network.h"

namespace parashard {
namespace {

// The network's thread logs too, so a reader that has stalled misses lines instead of stopping it.
void LogToStandardError(std::string_view line) {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 1 || output.revents != POLLOUT) return;
  const std::string text = absl::StrCat("parashard: ", line).substr(0, PIPE_BUF - 1) + "\n";
  WriteAll(STDERR_FILENO, text, "the log").IgnoreError();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Host>> Host::Start(Logger log, const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const Timeouts timeouts, Timeouts::FromVariables(variables));
  PS_ASSIGN_OR_RETURN(const NetworkSettings settings, NetworkSettings::FromVariables(variables));
  RaiseDescriptorLimit();
  PS_ASSIGN_OR_RETURN(auto network, StartZmqNetwork(settings));
  return std::unique_ptr<Host>(
      new Host(std::move(network), timeouts, log ? std::move(log) : LogToStandardError));
}

Host::Host(std::unique_ptr<Network> network, const Timeouts& timeouts, Logger log)
    : network_(std::move(network)), runtime_{*network_, clock_, files_, timeouts, std::move(log)} {}

}  // namespace parashard
