#pragma once

#include <thread>

#include "common/os/termination.h"
#include "coordinator/store.h"

namespace parashard {

// Keeps a server serving after SIGTERM, for as long as trainers that have got one too are saving.
class GracePeriod {
 public:
  // All must outlive this.
  GracePeriod(const Runtime& runtime, Termination& termination, const Liveness& presence,
              const Store& store);

 private:
  std::jthread waiter_;
};

}  // namespace parashard
