#pragma once

#include <memory>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/endpoint.h"
#include "communicator/transport/runtime.h"
#include "server/config/options.h"

namespace parashard {

// The lanes that suit this machine.
int DefaultLanes();

// One server: tables and a rendezvous store behind one address. It serves until destroyed.
class Server {
 public:
  // Returns once it has recovered what its folder holds. Meanwhile it answers only heartbeats.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Runtime& runtime,
                                                       const Endpoint& endpoint,
                                                       const ServerOptions& options);
  ~Server();

  // With the port that was picked, if 0 was asked for.
  const Endpoint& endpoint() const;

  // Takes no more requests, and answers those that it has. Unless it has a log, and so may come
  // back, it then tells its clients that it is gone. If it has failed, it only tells them that.
  void Drain();

  // Cancelled if its log or its spill fails. It then only tells its clients why; all that it has
  // acknowledged is in its log, for the next start.
  const Cancellation& failure() const;

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace parashard
