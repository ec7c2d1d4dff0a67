#pragma once

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "common/concurrency/spinner.h"
#include "communicator/transport/network.h"

namespace parashard {

// A caller's wait for replies, during which it polls their sockets. Not thread-safe.
class BusyWait {
 public:
  explicit BusyWait(std::vector<std::shared_ptr<Poller>> sockets) : sockets_(std::move(sockets)) {
    for (const auto& socket : sockets_) socket->BeginPolling();
  }
  BusyWait(const BusyWait&) = delete;
  ~BusyWait() { End(); }

  // Returns when `is_done()`, or sooner: the caller must still wait in the usual way. The network
  // thread then receives again.
  template <typename Predicate>
  void Until(Predicate is_done) {
    // The reply may come only after the server has applied this caller's last push.
    constexpr std::chrono::microseconds kMaxSpin(1500);
    SpinUntil(
        [&] {
          for (const auto& socket : sockets_) socket->Poll();
          return is_done();
        },
        kMaxSpin);
    if (!is_done()) End();
  }

 private:
  void End() {
    for (const auto& socket : std::exchange(sockets_, {})) socket->EndPolling();
  }

  std::vector<std::shared_ptr<Poller>> sockets_;
};

}  // namespace parashard
