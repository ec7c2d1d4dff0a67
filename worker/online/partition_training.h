#pragma once

#include <cstdint>
#include <string>

#include "worker/online/holdout.h"
#include "worker/train/job_model.h"

namespace parashard {

// The folder for saves made in the middle of a partition. Each partition has a subfolder: a resume
// retries refused partitions, and that must not overwrite a later partition's save.
std::string InProgressFolder(const JobConfig& job);
std::string InProgressFolder(const JobConfig& job, Partition partition);

// Whether a partition of `day` or a later day has a save in progress. A job whose online.last_day
// lies before an interrupted partition must leave that save for a later run.
absl::StatusOr<bool> HasSaveFrom(FileSystem& files, const JobConfig& job, Day day);

// Collective. Trains on `data` without its held-out slice. Returns the time taken, once all
// trainers' steps are applied. The caller must hold an UnsavedWork.
//
// A long partition is saved to InProgressFolder periodically, and after SIGTERM, when the result is
// StoppedBy(SIGTERM). If the folder holds a save with this `fingerprint`, training resumes from it.
// The fingerprint must therefore cover the model before the partition, and everything that decides
// the steps.
absl::StatusOr<Seconds> TrainOnPartition(TrainerContext& context, JobModel& model,
                                         Partition partition, JobData& data, Holdout& holdout,
                                         uint64_t fingerprint);

}  // namespace parashard
