#include "communicator/collective/messaging/peer_monitor.h"

#include <utility>

namespace parashard {

PeerMonitor::PeerMonitor(Mailboxes& post, StreamId stream, std::vector<uint32_t> members)
    : post_(post), turn_{stream}, peers_(std::move(members)) {
  std::erase(peers_, post_.mesh().rank());
  for (const uint32_t peer : peers_) post_.Watch(peer);
}

void PeerMonitor::Advance() {
  post_.SetCompleted(turn_);
  ++turn_.operation;
}

absl::Status PeerMonitor::FindCause(const Interrupt& interrupt) const {
  const Interrupt unless_known = [&] {
    PS_RETURN_IF_ERROR(interrupt());
    return Check();
  };
  for (const uint32_t peer : peers_) {
    // The heartbeats' verdict comes first, and says more.
    const Seconds deadline = 2 * post_.mesh().runtime().timeouts.peer;
    const absl::Status answer = post_.Ask(peer, turn_, deadline).Wait(unless_known).status();
    PS_RETURN_IF_ERROR(unless_known());
    if (absl::IsAborted(answer)) return absl::UnavailableError(answer.message());
    PS_RETURN_IF_ERROR(post_.mesh().To(peer).Named(answer));
  }
  return absl::OkStatus();
}

}  // namespace parashard
