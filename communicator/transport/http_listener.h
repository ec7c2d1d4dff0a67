#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <thread>

#include "common/os/descriptor.h"
#include "communicator/transport/endpoint.h"

namespace httplib {
class Server;
}

namespace parashard {

// Runs an HTTP server on a port of its own. Its destructor closes the port, and waits for the
// requests that are under way.
class HttpListener {
 public:
  // `what` is what it serves, for errors.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Start(
      std::unique_ptr<httplib::Server> server, const Endpoint& endpoint, std::string_view what);
  ~HttpListener();

  // With the port that was picked if 0 was asked for.
  const Endpoint& endpoint() const { return endpoint_; }

 private:
  explicit HttpListener(std::unique_ptr<httplib::Server> server);

  const std::unique_ptr<httplib::Server> server_;
  int socket_ = -1;
  std::optional<ClosedInForks> port_;
  Endpoint endpoint_;
  std::jthread thread_;
};

}  // namespace parashard
