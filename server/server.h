#pragma once

#include <memory>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/endpoint.h"
#include "communicator/transport/runtime.h"
#include "server/config/options.h"

namespace parashard {

// One parameter server: a table service and a coordinator behind one address. Jobs use the
// coordinator of server 0. It serves until destroyed.
class Server {
 public:
  // Returns once it has recovered what its folder holds. Meanwhile it answers only heartbeats.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Runtime& runtime,
                                                       const Endpoint& endpoint,
                                                       const ServerOptions& options);
  ~Server();

  // With the port that was picked, if 0 was asked for.
  const Endpoint& endpoint() const;

  // Takes no more requests, and answers those that it has. It then tells its clients that it is
  // gone, unless it has a write-ahead log and so may come back. A server that has failed always
  // tells them.
  void Drain();

  // Cancelled if its write-ahead log or its spill fails. The server then only tells its clients
  // why. Every change that it has acknowledged is in its log, for the next start.
  const Cancellation& failure() const;

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace parashard
