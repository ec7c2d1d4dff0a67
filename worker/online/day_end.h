#pragma once

#include <span>
#include <vector>

#include "worker/online/checks/partition_history.h"
#include "worker/train/job_model.h"

namespace parashard {

// Collective. Applies online.shrink (count decay and row eviction) at the end of `day`, and adds
// the results to `record`.
//
// The shrunk model must pass the quality gate on the held-out `slices`. If findings are returned,
// the servers have reverted to the newest version. Otherwise `history` allows for the deleted rows.
absl::StatusOr<std::vector<Finding>> ShrinkTable(TrainerContext& context, JobModel& model, Day day,
                                                 std::span<const Dataset* const> slices,
                                                 PartitionHistory& history, MetricsRecord& record);

}  // namespace parashard
