#pragma once

#include <cstdint>
#include <optional>

#include "communicator/transport/calls/channel.h"
#include "communicator/transport/flow_control/send_window.h"

namespace parashard {

struct CallOptions {
  // The call fails with DeadlineExceeded after this long. It may run all the same.
  std::optional<Seconds> timeout;
  Interrupt interrupt;
};

// The size of the SendWindow of an RPC worker or a service client, for each peer.
inline constexpr size_t kCallWindowBytes = 256 << 20;

// Waits for space in `window`, starts the call, and returns its number on `channel`. The window
// must outlive the channel. If this fails, `on_reply` does not run.
absl::StatusOr<uint64_t> CallInWindow(SendWindow& window, const Clock& clock, Channel& channel,
                                      proto::Service service, Message request,
                                      const CallOptions& options, uint32_t depth,
                                      Channel::ReplyCallback on_reply);

}  // namespace parashard
