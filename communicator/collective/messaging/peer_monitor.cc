#include "communicator/collective/messaging/peer_monitor.h"

#include <utility>

namespace parashard {

PeerMonitor::PeerMonitor(Mailboxes& mailboxes, StreamId stream, std::vector<uint32_t> members)
    : mailboxes_(mailboxes), operation_id_{stream}, peers_(std::move(members)) {
  std::erase(peers_, mailboxes_.mesh().rank());
  for (const uint32_t peer : peers_) mailboxes_.Watch(peer);
}

void PeerMonitor::Advance() {
  mailboxes_.SetCompleted(operation_id_);
  ++operation_id_.operation;
}

absl::Status PeerMonitor::FindCause(const Interrupt& interrupt) const {
  const Interrupt unless_known = [&] {
    PS_RETURN_IF_ERROR(interrupt());
    return Check();
  };
  for (const uint32_t peer : peers_) {
    // Longer than the heartbeats' time-out, whose error says more.
    const Seconds deadline = 2 * mailboxes_.mesh().runtime().timeouts.peer;
    const absl::Status answer =
        mailboxes_.QueryStalls(peer, operation_id_, deadline).Wait(unless_known).status();
    PS_RETURN_IF_ERROR(unless_known());
    if (absl::IsAborted(answer)) return WithCode(absl::StatusCode::kUnavailable, answer);
    PS_RETURN_IF_ERROR(mailboxes_.mesh().To(peer).Named(answer));
  }
  return absl::OkStatus();
}

}  // namespace parashard
