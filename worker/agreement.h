#pragma once

#include <cstdint>

#include "communicator/cluster/membership.h"
#include "worker/job/job.h"
#include "worker/job_files.h"

namespace parashard {

// Waits for all trainers, and checks that they have the same settings and see the same files.
// Gives an id for this run, which is the same on all of them.
absl::StatusOr<uint64_t> AgreeOnJob(Membership& membership, const Job& job, const JobFiles& files);

}  // namespace parashard
