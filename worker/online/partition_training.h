#pragma once

#include <cstdint>
#include <string>

#include "worker/online/holdout.h"
#include "worker/train/learner.h"

namespace parashard {

// Holds the saves within partitions, in a folder for each. A resume looks again at partitions that
// were refused, and must not lose a later one's save by that.
std::string InProgressFolder(const JobConfig& job);
std::string InProgressFolder(const JobConfig& job, Partition partition);

// Trains on `data` less its held-out slice, and gives how long that took once all trainers' steps
// are applied. All trainers call this together, while they have UnsavedWork.
//
// A long partition is saved to InProgressFolder, by time and after SIGTERM, which then gives
// StoppedBy(SIGTERM). If the folder holds one with this `fingerprint`, training goes on from there.
// So the fingerprint must cover the model before the partition, and all that decides the steps.
absl::StatusOr<Seconds> TrainOnPartition(TrainerContext& team, Learner& learner,
                                         Partition partition, JobData& data, Holdout& holdout,
                                         uint64_t fingerprint);

}  // namespace parashard
