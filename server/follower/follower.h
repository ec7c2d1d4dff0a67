#pragma once

#include <memory>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/calls/listener.h"
#include "server/follower/read_service.h"
#include "server/follower/version_watcher.h"

namespace parashard {

// A read-only server for scoring. It answers from the versions that a VersionWatcher has loaded,
// until it is destroyed.
class Follower {
 public:
  // Returns once it holds the newest version that it can read, if there is one.
  static absl::StatusOr<std::unique_ptr<Follower>> Start(const Runtime& runtime,
                                                         const Endpoint& endpoint,
                                                         const FollowerOptions& options,
                                                         const Cancellation& cancellation);
  ~Follower();

  const Endpoint& endpoint() const { return listener_->endpoint(); }

  // Takes no more requests, and answers those that it has.
  void Drain() { listener_->Drain(); }

 private:
  Follower(const Runtime& runtime, std::unique_ptr<Listener> listener,
           const FollowerOptions& options);

  const std::unique_ptr<Listener> listener_;
  VersionCache cache_;
  ReadService service_;
  VersionWatcher watcher_;
};

}  // namespace parashard
