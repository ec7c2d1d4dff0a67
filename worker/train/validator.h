#pragma once

#include <memory>
#include <optional>

#include "worker/train/job_model.h"
#include "worker/train/train_result.h"

namespace parashard {

// Early stopping: scores the model on the validation data after each epoch, and goes back to the
// epoch with the lowest loss. All its state is in the job's position, and so in the checkpoints.
//
// Calls that return a status are collective.
class Validator {
 public:
  using Position = proto::TrainingProgressT;

  Validator(TrainerContext& context, JobModel& model, std::unique_ptr<JobData> data)
      : context_(context), model_(model), data_(std::move(data)) {}

  // Call once, on the model that a job has just loaded. If the validation data may have changed
  // since, the best model is scored again, so that later losses can be compared with its own.
  absl::Status Resume(Position& at);

  // Whether an epoch has ended or a warm start begins, and its model has not been validated.
  bool IsDue(const Position& at) const;
  // Whether train.patience epochs have brought no gain.
  bool IsOutOfPatience(const Position& at) const;

  // If HoldsBest(at) afterwards, the caller must save the model before it trains on.
  absl::Status Validate(Position& at);
  // Loads the best version that is left. If there is none, the model stays, and counts as the best.
  absl::Status RestoreBest(Position& at);
  // Needs HoldsBest(at).
  absl::StatusOr<ValidationResult> Result(const Position& at);

 private:
  absl::Status Score();
  // Loads and scores the best version that is left, and makes its epoch the best. Returns false if
  // there is none.
  absl::StatusOr<bool> LoadBest(Position& at);
  double loss() const { return scores_->total_loss(); }
  void LogIfOutOfPatience(const Position& at) const;
  void Log(const std::string& text) const;

  TrainerContext& context_;
  const JobConfig& job_ = context_.job;
  JobModel& model_;
  const std::unique_ptr<JobData> data_;
  std::optional<Scores> scores_;  // Of the latest model that was scored.
};

}  // namespace parashard
