#include "communicator/transport/metrics_endpoint.h"

#include <utility>

#include "common/os/descriptor.h"
#include "httplib.h"

namespace parashard {
namespace {

void Answer(const Metrics& metrics, const std::string& path, httplib::Response& response) {
  if (path == "/metrics") {
    return response.set_content(metrics.Text(), "text/plain; version=0.0.4; charset=utf-8");
  }
  if (path != "/healthz" && path != "/readyz") {
    response.status = httplib::NotFound_404;
    return response.set_content("There are /metrics, /healthz and /readyz.\n", "text/plain");
  }
  const Health health = metrics.health();
  const bool is_ok = path == "/healthz" ? health != Health::kFailed : health == Health::kReady;
  response.status = is_ok ? httplib::OK_200 : httplib::ServiceUnavailable_503;
  response.set_content(absl::StrCat(kHealthNames[static_cast<size_t>(health)], "\n"), "text/plain");
}

// The library limits only the wait for each byte, so a peer could keep a thread for ever.
class DeadlineServer final : public httplib::Server {
  bool process_and_close_socket(int socket) override {
    constexpr time_t kMillisecondsToAsk = 1000;
    constexpr time_t kSecondsToRead = 2;
    const Descriptor owned(socket);
    if (svr_sock_ == INVALID_SOCKET) return false;
    httplib::detail::SocketStream stream(socket, 1, 0, kSecondsToRead, 0, kMillisecondsToAsk,
                                         std::chrono::steady_clock::now());
    bool is_closed = false;
    return process_request(stream, "", 0, "", 0, /*close_connection=*/true, is_closed, nullptr);
  }
};

std::unique_ptr<httplib::Server> NewServer(std::shared_ptr<const Metrics> metrics) {
  auto server = std::make_unique<DeadlineServer>();
  // Few threads, a short queue and short waits bound what idle connections can take.
  server->new_task_queue = [] { return new httplib::ThreadPool(1, 8, 64); };
  server->set_payload_max_length(0);
  server->set_pre_routing_handler(
      [metrics = std::move(metrics)](const httplib::Request& request, httplib::Response& response) {
        Answer(*metrics, request.path, response);
        return httplib::Server::HandlerResponse::Handled;
      });
  return server;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(
    const Endpoint& endpoint, std::shared_ptr<const Metrics> metrics) {
  PS_ASSIGN_OR_RETURN(auto listener,
                      HttpListener::Start(NewServer(std::move(metrics)), endpoint, "metrics"));
  return std::make_unique<MetricsEndpoint>(std::move(listener));
}

std::string MetricsEndpoint::Announcement() const {
  return absl::StrCat("metrics are at http://", listener_->endpoint().ToString(), "/metrics");
}

}  // namespace parashard
