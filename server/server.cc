#include "server/server.h"

#include <algorithm>
#include <utility>

#include "common/thread_pool.h"

namespace parashard {

int DefaultLanes() {
  // Beyond this, the one thread that orders requests is the limit.
  constexpr int kMost = 8;
  const int cores = UsableCores();
  return cores == 1 ? 0 : std::min(cores, kMost);
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Runtime& runtime,
                                                      const Endpoint& endpoint,
                                                      TableServiceOptions options) {
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener, Listener::Bind(runtime, endpoint));
  return std::unique_ptr<Server>(new Server(runtime, std::move(listener), std::move(options)));
}

Server::Server(const Runtime& runtime, std::unique_ptr<Listener> listener,
               TableServiceOptions options)
    : listener_(std::move(listener)),
      store_(runtime.timeouts, listener_->presence()),
      tables_(runtime, listener_->presence(), std::move(options)) {
  listener_->Start({{proto::Service::Tables, &tables_}, {proto::Service::Store, &store_}});
}

}  // namespace parashard
