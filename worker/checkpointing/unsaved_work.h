#pragma once

#include <thread>

#include "common/os/termination.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// A scope guard for graceful shutdown, held while a trainer has steps that no checkpoint contains.
// SIGTERM then does not cancel the trainer, and the servers are asked to stay up. The holder has
// the grace period to save, and then destroys the guard.
class UnsavedWork {
 public:
  explicit UnsavedWork(TrainerContext& context);

 private:
  const Termination::Delay delay_;
  std::jthread announcer_;
};

}  // namespace parashard
