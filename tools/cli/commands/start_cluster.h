#pragma once

#include "tools/cli/commands/commands.h"
#include "worker/config/job_config.h"

namespace parashard {

// Starts the job's servers and trainers, or under a cluster engine this task's share of them, and
// supervises them until the job ends.
Exit StartCluster(Process& process, const TrainFlags& flags, const JobConfig& job,
                  const Variables& variables);

}  // namespace parashard
