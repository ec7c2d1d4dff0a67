#pragma once

#include <cstddef>
#include <memory>

#include "communicator/transport/flow_control/credit.h"
#include "communicator/transport/message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// Bounds the bytes of the requests that a server has taken in and of the replies that it has not
// yet sent. A request for which there is no room is dropped, and its caller is asked for it again
// when its turn has come. Connections take turns, and none gets more than a quarter of the room.
//
// Only the network's thread may call the methods, but for those marked thread-safe.
class CreditWindow {
 public:
  // Beside the room that all share, each connection has this much for small requests.
  static constexpr size_t kOwnRoom = 256 << 10;

  // A request that is larger than `room` is taken alone.
  CreditWindow(const Runtime& runtime, Socket& socket, size_t room);
  ~CreditWindow();

  // Takes a request, or the reminder that announces one, while `socket` is delivering it. Gives
  // null unless that is to be served now.
  std::shared_ptr<Credit> Admit(const Buffer& route, const Opened& call);

  // The caller was invited, but has its reply by now.
  void Decline(const Buffer& route, uint64_t call);
  // The connection has ended, so none of its calls will come.
  void Forget(int connection);

  // Asks for the requests that there is room for by now.
  void Invite();
  // Takes room back from connections that do not use it, or do not read their replies.
  void Tick();

  // The bytes of calls that each caller may have open without asking first.
  size_t allowance() const;

  // Both thread-safe. Once it is closed, it admits nothing.
  void Close();
  bool is_idle() const;

  void Report(Readings& readings) const;

 private:
  struct State;
  class Admission;

  const std::shared_ptr<State> state_;  // Tickets may outlive this.
};

}  // namespace parashard
