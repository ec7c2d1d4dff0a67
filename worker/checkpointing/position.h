#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/model_generated.h"
#include "worker/config/job_files.h"

namespace parashard {

// The progress's name among a checkpoint's attachments.
inline constexpr char kProgressAttachment[] = "progress";

// What has come out as the training data was read.
struct DataFacts {
  uint64_t digest = 0;  // 0 if it is not known.
  uint64_t window_bytes = 0;
};

// Where to train from. `stored` is the progress of a job that resumes, which fails if its data, or
// the meaning of its steps, has changed.
absl::StatusOr<proto::TrainingProgressT> PositionInEpochs(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored,
    const JobFiles& files, const DataFacts& data, uint32_t trainer_count);
// The same for an online job.
absl::StatusOr<proto::TrainingProgressT> PositionInDays(
    const JobConfig& job, uint64_t job_id, const std::optional<proto::TrainingProgressT>& stored);

inline bool IsWithinEpoch(const proto::TrainingProgressT& at) { return at.windows + at.steps > 0; }

// "2 epochs", "0 epochs, 1 window and 30 steps".
std::string DescribeEpochs(const proto::TrainingProgressT& at);

}  // namespace parashard
