#pragma once

#include <span>
#include <vector>

#include "worker/online/checks/history.h"
#include "worker/train/learner.h"

namespace parashard {

// Applies online.shrink at the end of `day`. That makes a new model, so it is judged on the
// held-out `slices`. If there are findings, the servers have gone back to the newest version.
// Otherwise `history` now allows for the deleted rows. Adds the figures to `record`.
//
// All trainers call this together.
absl::StatusOr<std::vector<Finding>> ShrinkTable(TrainerContext& team, Learner& learner, Day day,
                                                 std::span<const Dataset* const> slices,
                                                 History& history, MetricsRecord& record);

}  // namespace parashard
