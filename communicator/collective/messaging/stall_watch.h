#pragma once

#include <optional>
#include <string>

#include "communicator/collective/messaging/mailboxes.h"

namespace parashard {

// Watches one wait for a peer to begin an operation. Every third of the peer time-out, it asks that
// peer what it waits for, and so on. If that leads to a rank that is at work, it logs that one.
// If it leads only to ranks that wait for each other, three times alike, it breaks their streams.
class StallWatch {
 public:
  // `stall` must outlive this.
  StallWatch(Mailboxes& post, const proto::StallT& stall);
  ~StallWatch();

  // Call many times a second.
  void Poll();

 private:
  struct Link {
    uint32_t rank;
    proto::StallT stall;
  };
  struct Finding {
    std::vector<Link> links;
    std::optional<uint32_t> at_work;
  };

  Finding Trace();
  void BreakAll(const std::vector<Link>& links);

  Mailboxes& post_;
  const Runtime& runtime_;
  const proto::StallT& stall_;
  const Turn turn_;
  AwakeTime time_;
  bool is_posted_ = false;
  Seconds next_trace_;
  Seconds next_notice_{0};
  std::string last_cycle_;
  int sightings_ = 0;
};

}  // namespace parashard
