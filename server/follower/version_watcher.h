#pragma once

#include <functional>
#include <string>
#include <thread>
#include <utility>

#include "common/concurrency/cancellation.h"
#include "communicator/transport/runtime.h"
#include "server/follower/version_cache.h"

namespace parashard {

struct FollowerOptions {
  // Several versions of a larger model would multiply its memory.
  static constexpr uint64_t kDefaultHeapBytes = 64 << 20;

  std::string folder;
  ShardRange shards;
  std::string card_attachment;  // Clients get this attachment of a version.
  int threads = 1;
  WeightPlacement placement;
  // May be null. It sees each version before clients do, and its error keeps the version out.
  std::function<absl::Status(const Weights::Ptr& weights, const Buffer& card)> on_version;
};

// Polls a checkpoint folder until it is destroyed, and loads each version that is published there
// into a cache. It logs a version that it cannot read, and retries with backoff.
class VersionWatcher {
 public:
  VersionWatcher(const Runtime& runtime, FollowerOptions options, VersionCache& cache)
      : runtime_(runtime), options_(std::move(options)), cache_(cache) {}

  // Returns once the cache has the newest version that can be read, if there is one.
  absl::Status Start(const Cancellation& cancellation);

 private:
  absl::Status LoadVersion(const std::string& folder, const Interrupt& interrupt);
  void LoadAnyVersion(const Interrupt& interrupt);
  absl::Status CatchUp(const Interrupt& interrupt);
  void Watch(const std::stop_token& stop);

  const Runtime& runtime_;
  const FollowerOptions options_;
  VersionCache& cache_;
  // The folder's newest version at the last successful poll, and the header of its manifest.
  std::string seen_;
  std::jthread thread_;
};

}  // namespace parashard
