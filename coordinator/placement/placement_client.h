#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "common/flat.h"
#include "communicator/transport/calls/channel.h"
#include "coordinator/election/election.h"
#include "coordinator/placement/cluster_map.h"

namespace parashard {

// The client stub of a PlacementService. It follows the coordinator from leader to leader, and
// waits for one for as long as it lives. Thread-safe.
class PlacementClient {
 public:
  struct Events {
    // Gets each newer map. It runs on the network thread, and must not block.
    std::function<void(std::shared_ptr<const ClusterMap>)> on_map;
    // For an error that no retry can mend. Must not block.
    std::function<void(const absl::Status&)> on_failure;
  };

  PlacementClient(const Runtime& runtime, std::shared_ptr<Election> election, Events events);

  // Starts to watch the map. A cluster that does not exist yet is created if `creates_cluster`.
  void Watch(bool creates_cluster);

  // `Operation` is a member of PlacementOperation. A call fails with DeadlineExceeded after a
  // second, as a leader that has been replaced does not answer.
  template <typename Operation>
  void Call(Operation operation, Channel::ReplyCallback on_reply) {
    proto::PlacementRequestT request;
    request.operation.Set(std::move(operation));
    channel_.Call(proto::Service::Placement, {Pack(request)}, std::move(on_reply), deadline_);
  }

  // Why there may be no answer, as a clause for a message. Empty if the coordinator is there.
  std::string DescribeAbsence();

 private:
  const std::shared_ptr<Election> election_;
  const Events events_;
  const Seconds deadline_;
  // The newest that it has got. Only the one watch that is under way uses it.
  std::shared_ptr<const ClusterMap> map_ = std::make_shared<const ClusterMap>();
  Channel channel_;
};

}  // namespace parashard
