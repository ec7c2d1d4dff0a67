#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "communicator/transport/calls/channel.h"
#include "coordinator/rendezvous_host.h"

namespace parashard {

// One member's part in a rendezvous. For one thread at a time.
class Rendezvous {
 public:
  using Reply = Future<absl::StatusOr<Message>>;

  struct Seating {
    uint32_t rank;
    std::vector<std::string> values;  // By rank.
  };

  // A member that is given the `listener` at `master` runs the rendezvous there. Its owner must
  // then have the listener serve `service()`, and stop it before this is destroyed.
  Rendezvous(const Runtime& runtime, std::string_view master_name, const Endpoint& master,
             proto::EnterT member, Listener* listener);

  Service* service() const { return host_.get(); }

  // Waits until all have come.
  absl::StatusOr<Seating> Enter(std::string_view value, const Interrupt& interrupt);

  // Gives all members' values, once all have come to `round`. A round that a member has failed
  // gives Aborted. Any other error is the end of the rendezvous.
  Reply Gather(uint64_t round, const std::string& label, std::string_view value = "");
  // The same without coming to the round.
  Reply Watch(uint64_t round);
  Reply FailRound(uint64_t round, const std::string& failure);

  // Takes a bounded time. `reason` follows this member's name in the errors of those who still need
  // it. With `stays_for_others`, the host gives all a moment to quit too.
  void Quit(const std::string& reason, bool stays_for_others);

 private:
  template <typename Operation>
  Reply Call(Operation operation, std::string_view value,
             std::optional<Seconds> deadline = std::nullopt);

  const Runtime& runtime_;
  const proto::EnterT member_;
  const std::unique_ptr<RendezvousHost> host_;
  Channel channel_;
  bool has_quit_ = false;
};

}  // namespace parashard
