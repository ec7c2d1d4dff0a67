#include "server/grace_period.h"

#include <memory>

#include "common/concurrency/interrupt.h"

namespace parashard {

GracePeriod::GracePeriod(const Runtime& runtime, Termination& termination, const Liveness& presence,
                         const Store& store)
    : waiter_([&, delay = std::make_unique<Termination::Delay>(termination)](
                  const std::stop_token& stop) mutable {
        // A scheduler signals a job's processes at about the same time, but in any order.
        constexpr Seconds kSpread(2);
        const auto is_over = [&] { return stop.stop_requested() ? Refused("") : absl::OkStatus(); };
        if (termination.AwaitRequest(stop) && presence.IsAnyAlive()) {
          Sleep(runtime.clock, kSpread, is_over).IgnoreError();
          if (store.HasSavers()) runtime.log("waiting for the trainers to save before stopping");
          while (store.HasSavers() && Sleep(runtime.clock, Seconds(0.01), is_over).ok()) {
          }
        }
        delay.reset();
      }) {}

}  // namespace parashard
