#pragma once

#include <thread>

#include "common/os/termination.h"
#include "worker/context/trainer_context.h"

namespace parashard {

// Lasts while a trainer has steps that no checkpoint holds. SIGTERM then does not cancel it, and
// the servers are told to wait. Its owner has the grace period to save, and then destroys this.
class UnsavedWork {
 public:
  explicit UnsavedWork(TrainerContext& team);

 private:
  const Termination::Delay delay_;
  std::jthread announcer_;
};

// Whether `status` says that all trainers have stopped for SIGTERM after the same step, and can
// save.
bool IsAgreedStop(const absl::Status& status, const TrainerContext& team);

}  // namespace parashard
