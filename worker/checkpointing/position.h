#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/reader.h"
#include "proto/model_generated.h"
#include "worker/config/job_files.h"

namespace parashard {

// The name of the checkpoint attachment that holds a job's position, as a TrainingProgress.
inline constexpr char kProgressAttachment[] = "progress";

// Returns a NotFound error if no job saved the checkpoint.
absl::StatusOr<proto::TrainingProgressT> ReadProgress(const CheckpointReader& checkpoint);

// Empty if no job saved the version.
std::optional<proto::TrainingProgressT> ProgressIn(const proto::ManifestT& version);

// What reading the training data has shown about it.
struct DataFacts {
  uint64_t digest = 0;  // 0 if it is not known.
  uint64_t window_bytes = 0;
};

// Returns the position to train from. `stored` is the position of a job that resumes. Resuming
// fails if the data has changed, or in mid-epoch if a step would cover other samples.
absl::StatusOr<proto::TrainingProgressT> PositionInEpochs(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored,
    const JobFiles& files, const DataFacts& data, uint32_t trainer_count);
// The same for an online job.
absl::StatusOr<proto::TrainingProgressT> PositionInDays(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored);

// Moves `at` to the start of the next epoch.
void AdvanceEpoch(const JobConfig& job, proto::TrainingProgressT& at);

// Checkpoint format 1 counts steps in another order of the samples, with a full batch in each step.
// An epoch that was begun in format 1 must be finished that way. Returns its batch size if `at`
// lies in such an epoch.
std::optional<uint32_t> Format1BatchSize(const proto::TrainingProgressT& at);

inline bool IsWithinEpoch(const proto::TrainingProgressT& at) { return at.windows + at.steps > 0; }

// Whether the model at `at` is the one that has validated best.
inline bool HoldsBest(const proto::TrainingProgressT& at) {
  return at.is_best && !IsWithinEpoch(at);
}

// The version under `folder` with the best model of `epoch` or, if that is gone, of the latest
// earlier epoch that was the best in its time.
struct BestVersion {
  std::string folder;
  uint64_t number = 0;
  uint32_t epoch = 0;
};
absl::StatusOr<std::optional<BestVersion>> FindBestVersion(FileSystem& files,
                                                           const std::string& folder,
                                                           uint32_t epoch);

// "2 epochs", "0 epochs, 1 window and 30 steps".
std::string DescribeEpochs(const proto::TrainingProgressT& at);

}  // namespace parashard
