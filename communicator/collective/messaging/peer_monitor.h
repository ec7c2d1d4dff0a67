#pragma once

#include <cstdint>
#include <vector>

#include "communicator/collective/messaging/mailboxes.h"

namespace parashard {

// Watches the ranks of a foreign stream. A device that carries its operations would wait for ever
// for a rank that is gone, and cannot say which it is. For one thread at a time.
class PeerMonitor {
 public:
  PeerMonitor(Mailboxes& post, StreamId stream, std::vector<uint32_t> members);

  // OK while the present operation can still complete.
  absl::Status Check() const { return post_.Check(turn_, peers_); }

  // The present operation has completed on this rank.
  void Advance();

  // For when the device has failed: the error of a rank that is gone or has failed before, or OK if
  // all answer. It may take the peer time-out.
  absl::Status FindCause(const Interrupt& interrupt) const;

  // Fails the present operation and all later ones, on all ranks.
  void Break(const absl::Status& reason) const { post_.Break(turn_, peers_, reason); }

 private:
  Mailboxes& post_;
  Turn turn_;
  std::vector<uint32_t> peers_;
};

}  // namespace parashard
