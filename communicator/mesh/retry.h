#pragma once

#include <functional>
#include <string>

#include "common/concurrency/interrupt.h"
#include "communicator/transport/runtime.h"

namespace parashard {

// Repeats `attempt` until it succeeds or `timeout` has passed, and logs its first failure.
inline absl::Status Retry(const Runtime& runtime, Seconds timeout, const Interrupt& interrupt,
                          const std::function<absl::Status()>& attempt) {
  const Seconds deadline = runtime.clock.Now() + timeout;
  for (bool is_first = true;; is_first = false) {
    absl::Status outcome = attempt();
    if (outcome.ok() || runtime.clock.Now() >= deadline) return outcome;
    if (is_first) runtime.log(absl::StrCat(outcome.message(), "; trying again"));
    PS_RETURN_IF_ERROR(Sleep(runtime.clock, Seconds(0.5), interrupt));
  }
}

// A pod's name may be published only after other pods have started. Errors begin with `place`.
inline absl::Status AwaitName(const Runtime& runtime, std::string_view place,
                              const std::string& host, const Interrupt& interrupt) {
  return Retry(runtime, runtime.timeouts.start, interrupt,
               [&] { return At(place, Resolve(host).status()); });
}

}  // namespace parashard
