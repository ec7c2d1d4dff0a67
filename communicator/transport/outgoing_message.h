#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "communicator/transport/message.h"

namespace parashard {

// A message that is kept for retransmission, and can send its large arrays by reference.
//
// Within a host, an ordered channel sends only the addresses of large arrays, and the receiver
// makes a cross-process copy of them: one copy, where a socket makes two. The references are valid
// for as long as this object lives. Not thread-safe.
class OutgoingMessage {
 public:
  OutgoingMessage(proto::EnvelopeT envelope, Message message)
      : envelope_(std::move(envelope)), message_(std::move(message)) {}
  OutgoingMessage(OutgoingMessage&&) = default;
  ~OutgoingMessage();

  // Returns the frames to send. With `by_reference`, the receiver may send its reply by reference
  // too.
  Frames Encode(bool by_reference);

  proto::EnvelopeT& envelope() { return envelope_; }
  const Message& message() const { return message_; }

 private:
  proto::EnvelopeT envelope_;
  Message message_;
  // A random word that the receiver reads before and after its copy, and that the destructor
  // clears. Unless it is still there, the copy may hold anything.
  std::unique_ptr<std::atomic<uint64_t>> guard_;
};

// Copies the arrays that `opened` refers to out of the memory of its sender, while `socket` is
// delivering it. Returns false if the system forbids that, or the sender has dropped them.
bool CopyReferencedArrays(Socket& socket, ReceivedMessage& opened);

}  // namespace parashard
