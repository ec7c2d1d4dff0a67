#pragma once

#include <cstdint>
#include <vector>

#include "communicator/collective/messaging/mailboxes.h"

namespace parashard {

// Failure detection for a stream whose data a device carries. NCCL would wait for ever for a rank
// that is gone, and cannot say which rank that is, so this watches the ranks by the host's
// heartbeats. Not thread-safe.
class PeerMonitor {
 public:
  PeerMonitor(Mailboxes& mailboxes, StreamId stream, std::vector<uint32_t> members);

  // OK while the present operation can still complete.
  absl::Status Check() const { return mailboxes_.Check(operation_id_, peers_); }

  // The present operation has completed on this rank.
  void Advance();

  // For when the device has failed: the error of a rank that is gone or has failed before, or OK if
  // all answer. It may take the peer time-out.
  absl::Status FindCause(const Interrupt& interrupt) const;

  // Fails the present operation and all later ones, on all ranks.
  void Break(const absl::Status& reason) const { mailboxes_.Break(operation_id_, peers_, reason); }

 private:
  Mailboxes& mailboxes_;
  OperationId operation_id_;
  std::vector<uint32_t> peers_;
};

}  // namespace parashard
