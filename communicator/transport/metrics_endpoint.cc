#include "communicator/transport/metrics_endpoint.h"

#include <optional>
#include <thread>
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

class HttpEndpoint final : public MetricsEndpoint {
 public:
  explicit HttpEndpoint(std::shared_ptr<const Metrics> metrics) {
    // Few threads, a short queue and short waits bound what idle connections can take.
    server_.new_task_queue = [] { return new httplib::ThreadPool(1, 8, 64); };
    server_.set_payload_max_length(0);
    // The library's own choice, SO_REUSEPORT, would let two processes share the port unawares.
    server_.set_socket_options([this](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
      socket_ = socket;
    });
    server_.set_pre_routing_handler([metrics = std::move(metrics)](const httplib::Request& request,
                                                                   httplib::Response& response) {
      Answer(*metrics, request.path, response);
      return httplib::Server::HandlerResponse::Handled;
    });
  }

  ~HttpEndpoint() override {
    port_.reset();
    server_.stop();
  }

  absl::Status Listen(const Endpoint& endpoint) {
    const std::string place = "cannot serve metrics on " + endpoint.ToString();
    PS_ASSIGN_OR_RETURN(const auto addresses, At(place, Resolve(endpoint.host)));
    const bool is_bound = endpoint.port == 0 ? server_.bind_to_any_port(addresses[0]) > 0
                                             : server_.bind_to_port(addresses[0], endpoint.port);
    if (!is_bound) return SystemError(place);
    port_.emplace(socket_);
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
    PS_ASSIGN_OR_RETURN(endpoint_, LocalEndpoint(socket_));
    return absl::OkStatus();
  }

  std::string Announcement() const override {
    return absl::StrCat("metrics are at http://", endpoint_.ToString(), "/metrics");
  }

 private:
  DeadlineServer server_;
  int socket_ = -1;
  std::optional<ClosedInForks> port_;
  Endpoint endpoint_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(
    const Endpoint& endpoint, std::shared_ptr<const Metrics> metrics) {
  auto started = std::make_unique<HttpEndpoint>(std::move(metrics));
  PS_RETURN_IF_ERROR(started->Listen(endpoint));
  return started;
}

}  // namespace parashard
