#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/trainable_model.h"
#include "worker/checkpointing/job_saver.h"
#include "worker/checkpointing/starting_point.h"
#include "worker/data/job_data.h"
#include "worker/evaluate/scores.h"
#include "worker/train/gpu_executor.h"

namespace parashard {

// One trainer's handle on a job's model: its card, its tables on the servers and its checkpoints.
// Both jobs by epochs and online jobs train and score through it.
//
// Calls are collective, except the accessors and where a comment says otherwise. Not thread-safe.
class JobModel {
 public:
  explicit JobModel(TrainerContext& context) : context_(context), job_(context.job) {}

  // Finds what to start from. Changes no table.
  absl::Status Prepare(bool resume);
  const StartingPoint& start() const { return start_; }

  // Comes from the checkpoint, or else is empty until JobData has read the first samples.
  std::optional<ModelCard>& card() { return card_; }

  // Replaces the servers' tables, unless it takes them over, and opens the metrics. The card must
  // exist.
  absl::Status SetUp(const proto::TrainingProgressT& at);
  bool is_set_up() const { return model_ != nullptr; }
  // Discards all training since the job's newest version or, with none, since the job's start. If
  // the job began without a model, it then has no card and is not set up.
  absl::Status Revert();
  // Sets the model up again from the job's newest version, for a card that has been revised since.
  absl::Status SetUpRevision();
  // Loads a checkpoint of this job into the servers. Only trainer 0 passes one; the others pass
  // null.
  absl::Status Load(const CheckpointReader* checkpoint);
  // These two need the model to be set up.
  const TableSpec& sparse_table() const { return tables_[ModelLayout::kSparse]; }
  std::optional<size_t> group_slot() const { return group_slot_; }

  // Trains on `plan` until it ends or the trainers pause. Returns once this trainer's steps are
  // applied. `next` is the following call's plan, if it is known, and only GPU passes use it.
  // `at` is the position of the plan's first step. A trial never pauses.
  absl::StatusOr<Pause> Train(const BatchPlan& plan, const std::optional<BatchPlan>& next,
                              const proto::TrainingProgressT& at, BatchObserver observe,
                              bool is_trial = false);
  Safepoints& safepoints() { return safepoints_; }
  // Passes the outputs for this trainer's scaled samples to `observe`. Not collective.
  absl::Status Predict(const Dataset& own, BatchObserver observe);
  // The same for `window`, which `data.Next()` has returned, and for all later windows.
  absl::Status PredictAll(JobData& data, std::shared_ptr<DataWindow> window, BatchObserver observe);
  // Scores all of `data`, with `correction` added to each output.
  absl::StatusOr<Scores> Score(JobData& data, double correction = 0);
  // Scores the test data as `predict` would, and logs that.
  absl::StatusOr<Scores> Test(JobData& data);

  // The methods below are for trainer 0 alone, once the model is set up.
  MetricsLog& metrics() { return *metrics_; }
  // Null if the job saves nothing, and on the other trainers.
  JobSaver* saver() { return saver_ ? &*saver_ : nullptr; }
  // What a checkpoint holds beside the tables.
  Attachments MakeAttachments(const proto::TrainingProgressT& at) const;
  // Adds the number of rows to `record`, unless a server is slow to answer. Thread-safe.
  void AddTableSize(MetricsRecord& record) const;

 private:
  absl::Status MakeTrainable();
  // Drops what belongs to the tables as they are, and finds the version to load.
  absl::Status MoveToNewestVersion();
  // Without `checkpoint`, the tables are those of the starting point.
  absl::Status SetUpTables(const CheckpointReader* checkpoint = nullptr);
  absl::Status BeginMetricsAndSaves(const proto::TrainingProgressT& at);
  absl::Status TakeOver(const Handover::Point& point);
  absl::StatusOr<Parameters*> StartParameters(uint64_t step, bool has_local_dense);

  TrainerContext& context_;
  const JobConfig& job_;
  StartingPoint start_{context_.runtime, job_};
  std::unique_ptr<FolderLock> folder_lock_;
  uint64_t group_id_ = 0;  // The StepGroup of the latest interval between safepoints.
  uint64_t steps_ = 0;     // Since the model was loaded.
  std::optional<ModelCard> card_;
  std::optional<size_t> group_slot_;
  std::unique_ptr<TrainableModel> model_;
  std::vector<TableSpec> tables_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<GpuTraining> gpu_;  // Used instead of `parameters_` with use_ps_gpu.
  std::optional<MetricsLog> metrics_;
  std::optional<JobSaver> saver_;
  Safepoints safepoints_{context_, saver_};
};

}  // namespace parashard
