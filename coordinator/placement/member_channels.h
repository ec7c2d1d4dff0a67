#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "communicator/transport/calls/channel.h"
#include "coordinator/placement/cluster_map.h"

namespace parashard {

// A process's channels to the members of a cluster, which all know it by one id. The channels never
// give up on a server, as the coordinator decides who is dead. Thread-safe.
class MemberChannels {
 public:
  // `on_failure` gets the errors that no wait can mend, such as a wrong secret. It may be null.
  MemberChannels(const Runtime& runtime, std::function<void(const absl::Status&)> on_failure);

  // Makes the channel if need be. It connects on first use.
  std::shared_ptr<Channel> To(const Endpoint& endpoint);

  // Lets go of the channels to addresses that `map` does not have.
  void KeepOnly(const ClusterMap& map);
  // The same, and it connects to all members that are up.
  void KeepAll(const ClusterMap& map);

  // Closes the channels that have been let go of, once no one else holds them. Must not be called
  // from one of their callbacks.
  void CloseUnused();
  // Lets go of all, and then does the same.
  void CloseAll();

 private:
  const Runtime& runtime_;
  const std::function<void(const absl::Status&)> on_failure_;
  const uint64_t client_;

  std::mutex mutex_;
  uint64_t channels_made_ = 0;
  std::map<std::pair<std::string, uint16_t>, std::shared_ptr<Channel>> channels_;
  std::vector<std::shared_ptr<Channel>> unused_;
};

}  // namespace parashard
