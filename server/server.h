#pragma once

#include <memory>

#include "communicator/cluster/store.h"
#include "communicator/transport/listener.h"
#include "server/table_service.h"

namespace parashard {

// The lanes that suit this machine.
int DefaultLanes();

// One server: tables and a rendezvous store behind one address. It serves until destroyed.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Runtime& runtime,
                                                       const Endpoint& endpoint,
                                                       TableServiceOptions options);
  ~Server() { listener_->Stop(); }

  // With the port that was picked, if 0 was asked for.
  const Endpoint& endpoint() const { return listener_->endpoint(); }

 private:
  Server(const Runtime& runtime, std::unique_ptr<Listener> listener, TableServiceOptions options);

  const std::unique_ptr<Listener> listener_;
  Store store_;
  TableService tables_;
};

}  // namespace parashard
