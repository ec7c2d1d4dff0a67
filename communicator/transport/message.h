#pragma once

#include <cstdint>
#include <utility>

#include "common/status.h"
#include "communicator/transport/network.h"
#include "proto/envelope_generated.h"

namespace parashard {

// Changes whenever a peer of the version before would misunderstand a message.
inline constexpr uint32_t kProtocolVersion = 3;

// Of a call to a server that paces its calls: the most that its request, or its reply, may have.
inline constexpr size_t kMaxMessageBytes = size_t{1} << 30;
absl::Status CheckCallSize(uint64_t request_bytes, uint64_t reply_bytes);

// What such a call takes of that server's memory.
inline size_t CallCost(size_t request_bytes, size_t reply_bytes) {
  constexpr size_t kBookkeeping = 2048;
  return kBookkeeping + request_bytes + reply_bytes;
}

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
  // Of a request to a server that paces its calls: the bytes of the arrays that it asks for.
  size_t reply_bytes = 0;
};

inline proto::EnvelopeT ReplyEnvelope(uint64_t call, const absl::Status& status) {
  return {.kind = proto::Kind::Reply,
          .call = call,
          .code = status.raw_code(),
          .text = std::string(status.message())};
}

// The frames of `message` behind `envelope`, which gets this protocol's version.
Frames Seal(proto::EnvelopeT envelope, const Message& message = {});

// What a bound socket sends to reach the client at `route`.
inline Frames Routed(Buffer route, Frames frames) {
  frames.insert(frames.begin(), std::move(route));
  return frames;
}

struct Opened {
  proto::EnvelopeT envelope;
  Message message;
};
absl::StatusOr<Opened> Unseal(Frames frames);

}  // namespace parashard
