#pragma once

#include <optional>
#include <string>

#include "communicator/collective/messaging/mailboxes.h"

namespace parashard {

// Distributed deadlock detection by edge chasing, for one wait for a peer to begin an operation.
//
// Every third of the peer time-out, it asks that peer what it waits for, and follows the answers
// through the wait-for graph. If they lead to a rank that is running, it logs that rank. If they
// lead only to ranks that wait for each other, and the same ones three times in a row, it breaks
// their streams. Not thread-safe.
class DeadlockDetector {
 public:
  // `stall` must outlive this.
  DeadlockDetector(Mailboxes& mailboxes, const proto::StallT& stall);
  ~DeadlockDetector();

  // Call many times a second.
  void Poll();

 private:
  struct Edge {
    uint32_t rank;
    proto::StallT stall;
  };
  struct TraceResult {
    std::vector<Edge> edges;
    std::optional<uint32_t> running_rank;
  };

  TraceResult Trace();
  void BreakAll(const std::vector<Edge>& edges);

  Mailboxes& mailboxes_;
  const Runtime& runtime_;
  const proto::StallT& stall_;
  const OperationId operation_id_;
  AwakeTime time_;
  bool is_registered_ = false;
  Seconds next_trace_;
  Seconds next_notice_{0};
  std::string last_cycle_;
  int confirmations_ = 0;
};

}  // namespace parashard
