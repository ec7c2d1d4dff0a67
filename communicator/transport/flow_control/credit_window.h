#pragma once

#include <cstddef>
#include <memory>

#include "communicator/transport/flow_control/credit.h"
#include "communicator/transport/message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// Credit-based flow control for one listener. Bounds the bytes of requests in progress and of
// replies not yet sent, so that a server's memory does not grow with its number of clients.
//
// A client sends within its initial credit, and asks for a grant for any call beyond that: see
// CreditSender. A request that does not fit in the window is dropped, and treated as a request for
// credit. Credit is granted round-robin, and no connection holds more than a quarter of the window.
//
// Not thread-safe, except where a method says so: call from the socket's events.
class CreditWindow {
 public:
  // Outside the shared window, each connection has this much for small calls.
  static constexpr size_t kReservedBytes = 256 << 10;

  // `capacity` is the size of the shared window. A larger call is admitted alone.
  CreditWindow(const Runtime& runtime, Socket& socket, size_t capacity);
  ~CreditWindow();

  // Takes a Request or a CreditRequest, while `socket` is delivering it. Returns null unless the
  // call is to be served now.
  std::shared_ptr<Credit> Admit(const Buffer& route, const ReceivedMessage& call);

  // Takes back the grant for a call whose client has its reply by now.
  void Decline(const Buffer& route, uint64_t call);
  // Drops the grants and the waiting calls of a connection that has ended.
  void Forget(int connection);

  // Grants credit to the waiting calls that fit by now.
  void SendGrants();
  // Expires unused grants, and disconnects clients that do not read their replies.
  void Tick();

  // The bytes of calls that each client may have open without a grant.
  size_t initial_credit() const;

  // These three are thread-safe. A closed window admits nothing.
  void Close();
  bool is_idle() const;
  void Report(CollectedMetrics& collected) const;

 private:
  struct State;
  class CallCredit;

  const std::shared_ptr<State> state_;  // Credits may outlive the window.
};

}  // namespace parashard
