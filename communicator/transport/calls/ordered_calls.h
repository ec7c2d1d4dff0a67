#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "communicator/transport/calls/liveness.h"
#include "communicator/transport/calls/responder.h"

namespace parashard {

// Exactly-once, in-order delivery for ordered channels, on the server's side. It reorders each
// client's calls by their numbers, drops duplicates, and keeps each reply until the client
// acknowledges it. RPC, services and collectives use it, as their calls are not safe to repeat.
//
// Its state is in memory and ends with the process or the channel. Table changes must be applied
// exactly once across a restart too, and their reads need no order, so they use the sessions of
// communicator/client/session.h instead.
//
// Not thread-safe: call from the network thread.
class OrderedCalls {
 public:
  using Deliver = std::function<void(proto::Service, Request)>;

  OrderedCalls(Socket& socket, Deliver deliver) : socket_(socket), deliver_(std::move(deliver)) {}

  // Answers the calls that are still open, and cuts their responders off from the socket.
  ~OrderedCalls();

  // Takes a Request or a Probe.
  void OnCall(const Buffer& route, ReceivedMessage opened);
  void OnPing(const proto::EnvelopeT& ping);

  // Frees what is kept for clients that have fallen silent.
  void Sweep(const Liveness& liveness);

 private:
  struct Call {
    Responder responder;
    std::optional<ReceivedMessage> undelivered;
  };
  using Calls = std::map<uint64_t, Call>;

  struct Client {
    uint64_t next = 1;  // The earlier ones were delivered, or given up by their caller.
    Calls calls;
  };

  Client& Find(uint64_t client);
  void Advance(Client& client);
  static Calls::iterator Finish(Calls& calls, Calls::iterator call);
  static Calls::iterator Forget(Calls& calls, Calls::iterator call);

  Socket& socket_;
  const Deliver deliver_;
  std::unordered_map<uint64_t, Client> clients_;
  // The `next` of silent clients, so that one that comes back runs nothing twice.
  std::unordered_map<uint64_t, uint64_t> silent_;
  std::deque<uint64_t> silent_order_;
};

}  // namespace parashard
