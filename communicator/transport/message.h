#pragma once

#include <cstdint>

#include "common/status.h"
#include "communicator/transport/network.h"
#include "proto/envelope_generated.h"

namespace parashard {

// Changes whenever a peer of the version before would misunderstand a message.
inline constexpr uint32_t kProtocolVersion = 1;

// A request or a reply, as a service sees it.
struct Message {
  size_t size() const;
  // Fails if a part is larger than a frame. Only ordered calls and their replies may have such.
  absl::Status CheckFrames() const;

  Buffer header;  // A FlatBuffers table of the service's own.
  Frames arrays;
  // Of an ordered request: the arrays may change as soon as the call is given up. Those that
  // are not lent are then copied, as a socket may send them later still.
  bool is_fleeting = false;
};

// The frames of `message` behind `envelope`, which gets this protocol's version.
Frames Seal(proto::EnvelopeT envelope, const Message& message = {});

struct Opened {
  proto::EnvelopeT envelope;
  Message message;
};
absl::StatusOr<Opened> Unseal(Frames frames);

}  // namespace parashard
