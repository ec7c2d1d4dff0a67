#include "server/grace_period.h"

#include <memory>

#include "common/concurrency/interrupt.h"

namespace parashard {

GracePeriod::GracePeriod(const Runtime& runtime, Termination& termination, const Liveness& liveness,
                         const JobPolicy& jobs)
    : waiter_([&, delay = std::make_unique<Termination::Delay>(termination)](
                  const std::stop_token& stop) mutable {
        // A scheduler signals a job's processes at about the same time, but in any order.
        constexpr Seconds kSpread(2);
        const auto is_over = [&] { return stop.stop_requested() ? Refused("") : absl::OkStatus(); };
        if (termination.AwaitRequest(stop) && liveness.IsAnyAlive()) {
          Sleep(runtime.clock, kSpread, is_over).IgnoreError();
          if (jobs.HasSavers()) runtime.log("waiting for the trainers to save before stopping");
          while (jobs.HasSavers() && Sleep(runtime.clock, Seconds(0.01), is_over).ok()) {
          }
        }
        delay.reset();
      }) {}

}  // namespace parashard
