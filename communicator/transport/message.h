#pragma once

#include <cstdint>
#include <utility>

#include "common/status.h"
#include "communicator/transport/network.h"
#include "proto/envelope_generated.h"

namespace parashard {

// Changes whenever a peer of the version before would misunderstand a message.
inline constexpr uint32_t kProtocolVersion = 6;

// The limit on a request, and on its reply, at a server with flow control.
inline constexpr size_t kMaxMessageBytes = size_t{1} << 30;
absl::Status CheckCallSize(uint64_t request_bytes, uint64_t reply_bytes);

// The credit that a call needs: what it takes of its server's memory.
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
  // For an ordered request whose arrays may change as soon as the call is cancelled. Those that are
  // not sent by reference are then copied, as a socket may send them later still.
  bool copies_on_send = false;
  // For a request to a server with flow control: the bytes of the arrays that it asks for.
  size_t reply_bytes = 0;
};

proto::EnvelopeT ReplyEnvelope(uint64_t call, const absl::Status& status);

// Returns the frames of `message` behind `envelope`, which gets this protocol's version.
Frames EncodeMessage(proto::EnvelopeT envelope, const Message& message = {});

// What a bound socket sends to reach the client at `route`.
inline Frames WithRoute(Buffer route, Frames frames) {
  frames.insert(frames.begin(), std::move(route));
  return frames;
}

struct ReceivedMessage {
  proto::EnvelopeT envelope;
  Message message;
};
absl::StatusOr<ReceivedMessage> DecodeMessage(Frames frames);

}  // namespace parashard
