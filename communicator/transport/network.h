#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "common/os/descriptor.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// One message. Received frames are aligned to 8 bytes. Those after the envelope and the header may
// lie in shared memory, where a faulty sender can still change them.
using Frames = std::vector<Buffer>;

// A peer that sends a larger frame is disconnected.
inline constexpr size_t kMaxFrameBytes = 64 << 20;

// These run one at a time, on the network thread or on one that polls, and must not block. Any may
// be null.
struct SocketEvents {
  std::function<void(Frames)> on_message;
  // Many times a second.
  std::function<void()> on_tick;
  // The connection was made anew: messages may have been lost.
  std::function<void()> on_reconnect;
  // An attempt to connect has failed, as when nothing listens there. More attempts follow.
  std::function<void()> on_unreachable;
  // The server did not admit this process.
  std::function<void(const absl::Status&)> on_refusal;
  // A server that once admitted it seems not to any more, but may only be restarting.
  std::function<void(const absl::Status&)> on_suspected_refusal;
  // For a bound socket: this connection has ended.
  std::function<void(int)> on_disconnect;
  // Soon after a call of Wake.
  std::function<void()> on_wake;
  // Something that the user should know, though calls go on.
  std::function<void(const std::string&)> on_notice;
};

// Busy polling of a socket's links: a thread that has nothing else to do receives for itself. That
// spares the sender a wake-up of the network thread, and that thread a hand-off. Thread-safe.
class Poller {
 public:
  virtual ~Poller() = default;

  // Without links, the other methods do nothing.
  virtual bool has_links() const { return false; }

  // From one to the other, the network thread looks at the links only at its ticks.
  virtual void BeginPolling() {}
  virtual void EndPolling() {}
  // Runs the events that are due on this thread, unless another thread is running some.
  virtual void Poll() {}
};

// Carries whole messages, which may be lost, repeated or delayed. On a bound socket, a
// message's first frame is the route to its peer. Thread-safe.
class Socket : public Poller {
 public:
  // Call before Start. Connections between two such sockets get a faster link beside them: see
  // link/link.h. A bound socket maps at most `shared_bytes` of its clients' memory, or one's.
  virtual void UseLinks(size_t /*shared_bytes*/) {}

  // Uninitialized memory that can be sent to `route` with no copy, if there is such. The route is
  // empty unless the socket is bound.
  virtual Buffer Allocate(const Buffer& /*route*/, size_t bytes) { return Buffer::Allocate(bytes); }

  virtual void Start(SocketEvents events) = 0;
  // No event is running or will run when this returns. Sending still works. The destructor
  // also stops. Neither may be called from one of the socket's own events.
  virtual void Stop() = 0;

  // Never blocks.
  virtual void Send(Frames frames) = 0;
  // Also keeps `held` for as long as it keeps the message, and then releases it on any thread.
  virtual void SendHolding(Frames frames, const std::shared_ptr<void>& /*held*/) {
    Send(std::move(frames));
  }

  // Asks for `on_wake`, and takes no lock that Send takes. A socket may do nothing, and leave the
  // work to the next tick.
  virtual void Wake() {}

  // For a bound socket, and only during its events: how many connections its authenticated peers
  // have, whether that is too many, and which one the message of `on_message` came by.
  virtual size_t connections() const { return 0; }
  virtual bool is_over_limit() const { return false; }
  virtual int sender_connection() const { return -1; }
  // Also only during events. Drops what waits to be sent there. The peer may connect again.
  virtual void Disconnect(int /*connection*/) {}

  // All only during `on_message`: whether the message came by a LocalAddress, and if so its
  // sender's process id, and a cross-process copy from that one's memory, which the system may
  // refuse.
  virtual int sender_process() const { return 0; }
  virtual bool is_sender_local() const { return false; }
  virtual bool ReadSender(uint64_t /*address*/, const Buffer& /*into*/) { return false; }
};

// A faster address of a server, which works only on its host.
struct LocalAddress {
  std::string host;
  std::string address;
};

struct BoundSocket {
  std::unique_ptr<Socket> socket;
  Endpoint endpoint;           // With the port that was picked, if 0 was asked for.
  LocalAddress local_address;  // Empty if there is none.
  // A forked child would otherwise keep the port busy for as long as it lives.
  std::unique_ptr<ClosedInForks> port;
};

// Ticks until it is destroyed. The destructor waits for a tick that is running, so it must not be
// called from one.
class Timer {
 public:
  virtual ~Timer() = default;
};

// Makes sockets and timers, which it must outlive. It admits only peers that hold the job's secret.
// Thread-safe.
class Network {
 public:
  virtual ~Network() = default;

  virtual absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) = 0;

  // Connects in the background, and again whenever the connection breaks. Uses `local_address` if
  // it works from here.
  virtual absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint& endpoint,
                                                          const LocalAddress& local_address) = 0;

  // `on_tick` runs as a socket's does.
  virtual std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) = 0;

  // The same network, but encrypted over TCP whatever the security mode.
  virtual Network& Encrypted() = 0;
};

}  // namespace parashard
