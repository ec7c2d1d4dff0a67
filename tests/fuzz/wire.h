#pragma once

#include <deque>
#include <list>
#include <vector>

#include "communicator/transport/runtime.h"
#include "tests/fuzz/memory_files.h"
#include "tests/fuzz/script.h"
#include "tests/support/fakes.h"

namespace parashard {

// A fake network, clock and disk for one process, on one thread. The caller plays all of its peers.
class Wire final : public Network {
 public:
  Wire();

  absl::StatusOr<BoundSocket> Bind(const Endpoint& endpoint) override;
  absl::StatusOr<std::unique_ptr<Socket>> Connect(const Endpoint&, const LocalAddress&) override;
  std::unique_ptr<Timer> StartTimer(std::function<void()> on_tick) override;
  Network& Encrypted() override { return *this; }

  // To the oldest open socket, or else the newest.
  void Deliver(Frames frames, bool to_oldest = true);
  // Moves the clock on by `ticks` heartbeats. A peer is dead after ten.
  void Pass(int ticks);
  // Fires the nudges that are due, and gives whether there were any.
  bool Wake();

  MemoryFiles files;
  ManualClock clock;
  Runtime runtime;
  // Whether peers seem to be on this host. What they send by reference is read from a MiB of
  // zeros at address 0.
  bool is_local = false;
  std::deque<Frames> sent;

 private:
  class End;
  class Ticker;

  std::list<std::function<void()>> timers_;
  std::vector<End*> ends_;
};

Frames FramesOf(const Step& step);

}  // namespace parashard
