#pragma once

// Within a host, an ordered channel does not send its large arrays. It says where they are, and the
// receiver copies them from the sender's memory: once, where a socket copies twice.

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "communicator/transport/message.h"

namespace parashard {

// A message that may have to be sent again. What it has lent can be borrowed for as long as it
// lives.
class OutgoingMessage {
 public:
  OutgoingMessage(proto::EnvelopeT envelope, Message message)
      : envelope_(std::move(envelope)), message_(std::move(message)) {}
  OutgoingMessage(OutgoingMessage&&) = default;
  ~OutgoingMessage();

  // If it `lends`, the receiver may also lend its reply.
  Frames Wrap(bool lends);

  proto::EnvelopeT& envelope() { return envelope_; }
  const Message& message() const { return message_; }

 private:
  proto::EnvelopeT envelope_;
  Message message_;
  // The borrower reads this last. Unless it is still there, what was read may be anything.
  std::unique_ptr<std::atomic<uint64_t>> seal_;
};

// Puts the lent arrays of `opened`, which `socket` is delivering, in their places. Gives false if
// the system forbids that, or the sender has dropped them.
bool Borrow(Socket& socket, Opened& opened);

}  // namespace parashard
