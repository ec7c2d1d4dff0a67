#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/concurrency/cancellation.h"
#include "coordinator/placement/placement_client.h"

namespace parashard {

// The value of --coordinator, or else of PARASHARD_COORDINATOR.
std::string CoordinatorUrl(const std::string& flag);

// A command's view of a cluster's map. Thread-safe.
class MapWatcher {
 public:
  // Fails only for a bad `url` or bad settings of etcd.
  static absl::StatusOr<std::unique_ptr<MapWatcher>> Start(const Runtime& runtime,
                                                           const std::string& url);
  MapWatcher(const Runtime& runtime, std::shared_ptr<Election> election);

  // Gives up after the time that an election takes.
  absl::StatusOr<std::shared_ptr<const ClusterMap>> AwaitFirst(const Cancellation& cancellation);
  // Null until the first has come.
  absl::StatusOr<std::shared_ptr<const ClusterMap>> newest();

  PlacementClient& coordinator() { return coordinator_; }

 private:
  const Runtime& runtime_;
  const std::string url_;
  std::mutex mutex_;
  std::shared_ptr<const ClusterMap> map_;
  Cancellation failure_;
  PlacementClient coordinator_;
};

}  // namespace parashard
