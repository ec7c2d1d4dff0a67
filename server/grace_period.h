#pragma once

#include <thread>

#include "common/os/termination.h"
#include "coordinator/job_policy.h"

namespace parashard {

// Delays a server's exit after SIGTERM, for as long as trainers that also got SIGTERM are saving.
class GracePeriod {
 public:
  // All arguments must outlive this.
  GracePeriod(const Runtime& runtime, Termination& termination, const Liveness& liveness,
              const JobPolicy& jobs);

 private:
  std::jthread waiter_;
};

}  // namespace parashard
