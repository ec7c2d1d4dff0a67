#pragma once

#include <memory>
#include <string>
#include <thread>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/calls/listener.h"
#include "server/follower/read_service.h"
#include "server/follower/version_cache.h"

namespace parashard {

struct FollowerOptions {
  std::string folder;
  ShardRange shards;
  std::string card_attachment;  // Clients get this attachment of a version.
  int threads = 1;
};

// A read-only server for scoring. It polls a checkpoint folder and loads each version that is
// published there, while it answers from the earlier ones. It logs a version that it cannot read,
// and retries with backoff. It serves until it is destroyed.
class Follower {
 public:
  // Returns once it holds the newest version that it can read, if there is one.
  static absl::StatusOr<std::unique_ptr<Follower>> Start(const Runtime& runtime,
                                                         const Endpoint& endpoint,
                                                         FollowerOptions options,
                                                         const Cancellation& cancellation);
  ~Follower();

  const Endpoint& endpoint() const { return listener_->endpoint(); }

  // Takes no more requests, and answers those that it has.
  void Drain() { listener_->Drain(); }

 private:
  Follower(const Runtime& runtime, std::unique_ptr<Listener> listener, FollowerOptions options);

  absl::Status LoadVersion(const std::string& folder, const Interrupt& interrupt);
  void LoadAnyVersion(const Interrupt& interrupt);
  absl::Status CatchUp(const Interrupt& interrupt);
  void Watch(const std::stop_token& stop);

  const Runtime& runtime_;
  const FollowerOptions options_;
  const std::unique_ptr<Listener> listener_;
  VersionCache cache_;
  ReadService service_;
  // The folder's newest version at the last successful poll, and the header of its manifest.
  std::string seen_;
  std::jthread watcher_;
};

}  // namespace parashard
