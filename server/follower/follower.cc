#include "server/follower/follower.h"

#include <utility>

#include "server/config/options.h"

namespace parashard {

Follower::Follower(const Runtime& runtime, std::unique_ptr<Listener> listener,
                   const FollowerOptions& options)
    : listener_(std::move(listener)),
      cache_(runtime.clock, runtime.timeouts.peer),
      service_(runtime, cache_, options.shards, options.threads),
      watcher_(runtime, options, cache_) {}

Follower::~Follower() { listener_->Stop(); }

absl::StatusOr<std::unique_ptr<Follower>> Follower::Start(const Runtime& runtime,
                                                          const Endpoint& endpoint,
                                                          const FollowerOptions& options,
                                                          const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(auto listener, Listener::Bind(runtime, endpoint));
  listener->EnableFlowControl(CreditWindowBytes(0), NewThreadExecutor());
  std::unique_ptr<Follower> follower(new Follower(runtime, std::move(listener), options));
  // Its state is in the folder, so clients wait for its restart as for a server with a log.
  const ShardRange shards = options.shards;
  follower->listener_->StartHeartbeats(Mix(shards.begin * kShardCount + shards.end) | 1);
  PS_RETURN_IF_ERROR(follower->watcher_.Start(cancellation));
  follower->listener_->Serve({{proto::Service::Tables, &follower->service_}},
                             follower->cache_.List().empty() ? Health::kStarting : Health::kReady);
  return follower;
}

}  // namespace parashard
