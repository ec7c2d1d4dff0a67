#pragma once

#include <thread>

#include "common/termination.h"
#include "communicator/cluster/store.h"

namespace parashard {

// Keeps a server serving after SIGTERM, for as long as trainers that have got one too are saving.
class Grace {
 public:
  // All must outlive this.
  Grace(const Runtime& runtime, Termination& termination, const Presence& presence,
        const Store& store);

 private:
  std::jthread waiter_;
};

}  // namespace parashard
