#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/clock.h"
#include "communicator/transport/link/link.h"
#include "communicator/transport/security/cipher.h"

namespace parashard {

// The session keys of a link's two directions. Both are empty in trusted mode.
struct LinkKeys {
  std::string sending;
  std::string receiving;
};

// A link over a TCP connection of its own. The sender's thread writes to the socket itself, and
// whatever does not fit waits for Receive. With keys, each piece of a message is sealed by a
// Cipher, and a piece that does not open breaks the link.
class TcpLink final : public Link {
 public:
  // `socket` must not block, and may still be connecting. It is in the epoll set `epoll`, under its
  // own number, for input and output. `preamble` is sent first, as it is. The connection ends if
  // its peer's host acknowledges nothing for `timeout`.
  TcpLink(Descriptor socket, int epoll, const LinkKeys& keys, Seconds timeout,
          std::string_view preamble = "");

  bool Enqueue(std::span<const Buffer> frames, const std::shared_ptr<void>& held) override;
  void Flush() override;
  bool Receive(bool is_signaled, Deliver deliver) override;
  int descriptor() const override { return socket_.get(); }

 private:
  // Comes before a message's body: the size of each frame, and then the frames. All of these pieces
  // are padded to 8 bytes, and with keys each that is not empty has a tag.
  struct Prefix {
    uint64_t frames;
    uint64_t body_bytes;
  };

  struct Unsent {
    Buffer bytes;
    std::shared_ptr<void> held;
  };

  // The bytes that a piece of `size` takes on the wire.
  size_t WireSize(size_t size) const;
  // Needs the mutex.
  void Write();

  // The bytes that have yet to come for the prefix or the body.
  std::span<char> Missing() const { return incoming_.As<char>().subspan(filled_); }
  // Counts `count` of them as having come. Returns false if they are malformed.
  bool Advance(size_t count, Deliver deliver);
  // Takes the next piece, which must have come, off `incoming_`.
  std::optional<Buffer> OpenPiece(size_t size);

  const Descriptor socket_;
  const ClosedInForks closes_socket_;
  const int epoll_;
  const size_t tag_bytes_;

  std::mutex send_mutex_;
  std::optional<Cipher> sealer_;
  std::deque<Unsent> unsent_;
  std::atomic<bool> awaits_space_ = true;  // Read with no lock, as sealing may hold that for long.

  std::optional<Cipher> opener_;
  const Buffer prefix_bytes_;
  std::optional<Prefix> prefix_;  // Set while the body comes.
  Frames opened_;                 // Of that body: the sizes, and then the frames so far.
  Buffer incoming_;               // The rest of the prefix or the body.
  size_t filled_ = 0;
};

}  // namespace parashard
