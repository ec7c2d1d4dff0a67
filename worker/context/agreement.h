#pragma once

#include <cstdint>

#include "coordinator/membership.h"
#include "worker/config/job_config.h"
#include "worker/config/job_files.h"

namespace parashard {

// A collective call that checks that all trainers have the same settings and see the same files.
// Returns an id for this run, which is the same on all of them.
absl::StatusOr<uint64_t> AgreeOnJob(Membership& membership, const JobConfig& job,
                                    const JobFiles& files);

// A hash of what AgreeOnJob compares.
uint64_t HashSettings(const JobConfig& job, const JobFiles& files);

}  // namespace parashard
