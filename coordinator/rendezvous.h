#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "coordinator/coordinator.h"
#include "coordinator/coordinator_client.h"

namespace parashard {

// One process's part in a rendezvous, where a fixed number of peers with no servers exchange their
// addresses. One of the peers, the host, runs the coordinator. Afterwards the peers remain a group,
// and can use its barriers over an ordered channel.
//
// A barrier that a member has failed gives Aborted. Any other error means that the group has ended.
// Call from one thread at a time.
class Rendezvous {
 public:
  // `member` gives the noun, job, size, rank and name. This process is the host if it is given the
  // `listener` at `master`. The owner must then have the listener serve `service()`, stop the
  // listener before this is destroyed, and destroy it afterwards.
  Rendezvous(const Runtime& runtime, std::string_view master_name, const Endpoint& master,
             proto::JoinT member, Listener* listener,
             const ExecutorFactory& new_executor = NewThreadExecutor);

  Service* service() const { return coordinator_.get(); }

  // Waits until all peers have joined, and gives each one's `value`, in rank order. The exchange is
  // the group's barrier 0.
  absl::StatusOr<Frames> Join(std::string_view value, const Interrupt& interrupt);

  // Valid after Join.
  uint32_t rank() const { return member_.rank; }
  CoordinatorClient client() { return CoordinatorClient(channel_); }

  // Ends the group, within a bounded time. `reason` follows this member's name in the errors of the
  // peers that still need it. The host waits for up to `linger` until they have left too.
  void Leave(const std::string& reason, Seconds linger = Seconds(0));

 private:
  const Runtime& runtime_;
  proto::JoinT member_;
  std::unique_ptr<GroupPolicy> policy_;  // Null unless this is the host, like the coordinator.
  std::unique_ptr<Coordinator> coordinator_;
  Channel channel_;
  bool has_joined_ = false;
  bool has_left_ = false;
};

}  // namespace parashard
