#pragma once

#include <optional>
#include <string>

#include "worker/train/job_model.h"

namespace parashard {

// The resumable loop around the step loop, for both the epochs of a job and one partition of an
// online job. It trains one window of data after another, keeps the position, begins a background
// save when one is due, and stops for SIGTERM. A subclass supplies the windows and says what a
// checkpoint holds.
//
// All trainers make the same calls, and get the same calls of the virtual methods, unless a method
// says otherwise.
class TrainingLoop {
 protected:
  TrainingLoop(TrainerContext& context, JobModel& model) : context_(context), model_(model) {}
  virtual ~TrainingLoop() = default;

  // Trains from `position_`, which lies in `window`, until AfterSteps reports the end. After
  // SIGTERM, all trainers return StoppedBy(SIGTERM) with the same steps applied, and likewise
  // Regrouping when that is due.
  absl::Status TrainFrom(BatchPlan window);
  // Saves the position and waits until the checkpoint is complete, unless `trained` is an error
  // other than a stop for SIGTERM. Returns `trained` if the save succeeds.
  absl::Status SaveAfter(const absl::Status& trained);

  // Waits for a save in the background, and returns Regrouping. The trainers must be at a pause.
  absl::Status Regroup();

  // Reads window number `position_.windows`, and returns its steps.
  virtual absl::StatusOr<BatchPlan> NextWindow() = 0;
  // Returns the steps of the next window if they are known without reading, or null. Only GPU
  // passes ask, to find their keys early.
  virtual absl::StatusOr<const BatchPlan*> PeekNextWindow() { return nullptr; }
  // Receives this trainer's batches.
  virtual void Observe(const Batch&, std::span<const float> /*outputs*/) {}
  // Called at each pause, once `position_` has advanced. Returns whether training is complete.
  virtual absl::StatusOr<bool> AfterSteps(bool ends_window) = 0;
  // These two are called only on trainer 0. The text completes "saved ...".
  virtual JobSaver::Version Checkpoint() = 0;
  virtual std::string DescribeSave(uint64_t version) const = 0;

  TrainerContext& context_;
  const JobConfig& job_ = context_.job;
  JobModel& model_;
  proto::TrainingProgressT position_;

 private:
  BatchPlan UpToCheckpoint(BatchPlan window, uint64_t step, uint64_t all_steps) const;
  absl::StatusOr<std::optional<BatchPlan>> PlanAfter(const BatchPlan& window,
                                                     const BatchPlan& part);
  absl::Status SaveInBackground();
};

}  // namespace parashard
