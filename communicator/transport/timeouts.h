#pragma once

#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/os/environment.h"
#include "common/status.h"

namespace parashard {

struct Timeouts {
  // From PARASHARD_PEER_TIMEOUT, PARASHARD_RECOVERY_TIMEOUT and PARASHARD_GRACE_PERIOD.
  static absl::StatusOr<Timeouts> FromVariables(const Variables& variables);

  // Makes `limit` the most that a peer may be absent or silent. `name`, which errors give as its
  // source, must outlive this.
  void LimitTo(Seconds limit, std::string_view name);

  // How often a channel pings its server.
  Seconds heartbeat() const { return peer / 10 < Seconds(1) ? peer / 10 : Seconds(1); }

  // How long an exiting process waits for its peers to acknowledge its goodbye. They may be dead.
  Seconds goodbye() const { return peer / 3 < Seconds(2) ? peer / 3 : Seconds(2); }

  // How long a server with a write-ahead log may be silent.
  Seconds recovery() const { return start < peer ? peer : start; }

  // A peer that is silent for this long is dead.
  Seconds peer{30};
  // How long to wait for a peer to start.
  Seconds start{300};
  // When an unanswered call is first retransmitted.
  Seconds resend{10};
  // A coordinator replaces a server that is silent for this long.
  Seconds failover{5};
  // How long a primary may answer reads after its backups last confirmed it.
  Seconds lease{1};
  // How long a partition whose servers have all restarted waits for those that have not come back.
  Seconds rejoin{30};
  // How long a process may go on after SIGTERM, so that its job can save.
  Seconds grace{60};
  std::string_view peer_name = "PARASHARD_PEER_TIMEOUT";
  std::string_view start_name = "PARASHARD_RECOVERY_TIMEOUT";
};

// What an error says, after a peer's name, when the peer, start or recovery time-out has run out.
std::string PeerTimeoutMessage(const Timeouts& timeouts);
std::string StartTimeoutMessage(const Timeouts& timeouts);
std::string RecoveryTimeoutMessage(const Timeouts& timeouts);

}  // namespace parashard
