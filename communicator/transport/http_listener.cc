#include "communicator/transport/http_listener.h"

#include <utility>

#include "httplib.h"

namespace parashard {

HttpListener::HttpListener(std::unique_ptr<httplib::Server> server) : server_(std::move(server)) {
  // The library's own choice, SO_REUSEPORT, would let two processes share the port unawares.
  server_->set_socket_options([this](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    socket_ = socket;
  });
}

HttpListener::~HttpListener() {
  port_.reset();
  server_->stop();
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(
    std::unique_ptr<httplib::Server> server, const Endpoint& endpoint, std::string_view what) {
  std::unique_ptr<HttpListener> listener(new HttpListener(std::move(server)));
  httplib::Server& own = *listener->server_;
  const std::string place = absl::StrCat("cannot serve ", what, " on ", endpoint.ToString());
  PS_ASSIGN_OR_RETURN(const auto addresses, At(place, Resolve(endpoint.host)));
  const bool is_bound = endpoint.port == 0 ? own.bind_to_any_port(addresses[0]) > 0
                                           : own.bind_to_port(addresses[0], endpoint.port);
  if (!is_bound) return SystemError(place);
  listener->port_.emplace(listener->socket_);
  listener->thread_ = std::jthread([&own] { own.listen_after_bind(); });
  own.wait_until_ready();
  PS_ASSIGN_OR_RETURN(listener->endpoint_, LocalEndpoint(listener->socket_));
  return listener;
}

}  // namespace parashard
