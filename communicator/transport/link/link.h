#pragma once

#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "communicator/transport/network.h"

namespace parashard {

// A link is a direct path between a client and a server, beside their ZeroMQ connection: shared
// memory within a host, and a TCP connection of its own between hosts. ZeroMQ authenticates the
// peers, carries the link's set-up, and takes whatever the link cannot. So a link only adds speed.
//
// Sending and Allocate are thread-safe. Call Receive from one thread at a time.
class Link {
 public:
  using Deliver = absl::FunctionRef<void(Frames)>;

  virtual ~Link() = default;

  // Never blocks. Returns false, having taken nothing, if the message must go another way. `held`
  // is as in Socket::SendHolding. The peer may not learn of the message until Flush.
  virtual bool Enqueue(std::span<const Buffer> frames, const std::shared_ptr<void>& held) = 0;
  virtual void Flush() = 0;
  bool Send(std::span<const Buffer> frames, const std::shared_ptr<void>& held) {
    if (!Enqueue(frames, held)) return false;
    Flush();
    return true;
  }
  virtual Buffer Allocate(size_t bytes) { return Buffer::Allocate(bytes); }

  // Delivers the messages that have come, or a fair share of them. `is_signaled` says whether the
  // descriptor is ready. Returns false once the link is broken, and messages may have been lost.
  virtual bool Receive(bool is_signaled, Deliver deliver) = 0;
  virtual int descriptor() const = 0;

  // Whether messages can come while the descriptor is not ready, unless a signal is requested.
  virtual bool is_in_memory() const { return false; }
  // Thread-safe. Returns whether a message is already waiting.
  virtual bool RequestSignal(bool /*is_wanted*/) { return false; }
};

}  // namespace parashard
