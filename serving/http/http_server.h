#pragma once

#include <memory>
#include <string>

#include "communicator/transport/endpoint.h"
#include "serving/served_model.h"

namespace parashard::http {

struct HttpOptions {
  // Fails if they would let anyone on the network in, or the token cannot be sent in a header.
  absl::Status Check() const;

  Endpoint endpoint;
  std::string token;  // Empty for none.
  // PEM files. Both are empty for no TLS.
  std::string certificate;
  std::string key;
  int cores = 1;
};

// Serves an InferenceService over HTTP/1.1, with a thread for each connection. It enforces the
// token and limits.h. Its destructor drains it: it takes no more connections, and answers the
// requests that it has.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Runtime& runtime,
                                                           const HttpOptions& options,
                                                           const CurrentModel& current);
  virtual ~HttpServer() = default;

  virtual const Endpoint& endpoint() const = 0;
};

}  // namespace parashard::http
