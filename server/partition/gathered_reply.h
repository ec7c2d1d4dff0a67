#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "communicator/transport/calls/responder.h"
#include "proto/table_service_generated.h"
#include "server/partition/commit_gate.h"

namespace parashard {

// The gather half of a request that several partitions serve. Once all have answered, the client
// gets the first error, or else their merged reply. Thread-safe.
class GatheredReply {
 public:
  GatheredReply(Responder responder, size_t partitions)
      : responder_(std::move(responder)), answers_(partitions), missing_(partitions) {}

  // Each `slot` must be answered at most once.
  void Answer(size_t slot, absl::StatusOr<Message> answer);

  const Responder& responder() const { return responder_; }

 private:
  absl::StatusOr<Message> Merge() const;

  const Responder responder_;
  std::mutex mutex_;
  std::vector<absl::StatusOr<Message>> answers_;
  size_t missing_;
};

// The handle by which one partition answers its share of a request. See Responder.
class PartitionResponder {
 public:
  // The answer of a replicated partition goes through its primary's `gate`.
  PartitionResponder(std::shared_ptr<GatheredReply> whole, size_t slot,
                     std::shared_ptr<CommitGate> gate = nullptr)
      : whole_(std::move(whole)), slot_(slot), gate_(std::move(gate)) {}

  // At most once, among all copies.
  void Reply(absl::StatusOr<Message> answer) const;

  // All partitions wait for the same trainers, so only the first tells the client.
  void ReportWaiting(std::string text) const {
    if (is_first()) whole_->responder().ReportWaiting(std::move(text));
  }
  void ReleaseCredit() const { whole_->responder().ReleaseCredit(); }

  uint64_t call() const { return whole_->responder().call(); }
  // Among the partitions that the request is for.
  bool is_first() const { return slot_ == 0; }

 private:
  std::shared_ptr<GatheredReply> whole_;
  size_t slot_;
  std::shared_ptr<CommitGate> gate_;
};

}  // namespace parashard
