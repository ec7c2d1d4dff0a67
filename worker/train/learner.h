#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/checkpointing/job_saver.h"
#include "worker/checkpointing/starting_point.h"
#include "worker/data/job_data.h"
#include "worker/evaluate/scores.h"
#include "worker/train/gpu_training.h"

namespace parashard {

// One trainer's hold on a job's model: what both kinds of job, by epochs and online, are made of.
// All trainers make the same calls, but for those that say otherwise.
class Learner {
 public:
  explicit Learner(TrainerContext& team) : team_(team), job_(team.job) {}

  // Finds what to start from. Changes nothing on the servers.
  absl::Status Prepare(bool resume, const JobFiles& files);
  const StartingPoint& start() const { return start_; }

  // Known from the checkpoint, or else once the first samples have been read.
  std::optional<ModelCard>& card() { return card_; }

  // Needs the card. Replaces the servers' tables, and begins the metrics.
  absl::Status SetUp(const proto::TrainingProgressT& at);
  bool is_set_up() const { return model_.has_value(); }
  // Drops what was learnt since the job's newest version or, with none, since its start. If the job
  // began without a model, it then has no card and is not set up.
  absl::Status GoBack();
  // Puts the tables of a checkpoint of this job on the servers. Only trainer 0 gives one.
  absl::Status Load(const CheckpointReader* checkpoint);
  // Once the model is set up.
  const TableSpec& sparse_table() const { return tables_[ModelLayout::kSparse]; }

  // Returns once this trainer's share of the steps before the pause is applied. On GPUs, `next` may
  // give the samples that follow these.
  absl::StatusOr<Pause> Train(const BatchPlan& samples, const std::optional<BatchPlan>& next,
                              BatchObserver observe);
  // Gives `observe` the outputs for this trainer's scaled samples. Needs no other trainer.
  absl::Status Predict(const Dataset& own, BatchObserver observe);
  // Takes all of `data`, from `first` on, which Next has given.
  absl::StatusOr<Scores> Score(JobData& data, std::shared_ptr<Portion> first);
  // Scores and logs the test data.
  absl::StatusOr<Scores> Test(JobData& data);

  // The rest is for trainer 0, once the model is set up.
  MetricsLog& metrics() { return *metrics_; }
  // Null if the job saves nothing.
  JobSaver* saver() { return saver_ ? &*saver_ : nullptr; }
  // What a checkpoint holds beside the tables.
  Attachments Describe(const proto::TrainingProgressT& at) const;
  // Adds nothing if a server is slow to say. Thread-safe.
  void AddTableSize(MetricsRecord& record) const;

 private:
  // Without `checkpoint`, they are those of the starting point.
  absl::Status SetUpTables(const CheckpointReader* checkpoint = nullptr);
  absl::Status BeginRecords(const proto::TrainingProgressT& at);
  absl::Status StartParameters();

  TrainerContext& team_;
  const JobConfig& job_;
  StartingPoint start_{team_.runtime, job_};
  std::unique_ptr<FolderClaim> claim_;
  uint64_t group_id_ = 0;  // Of the latest steps.
  uint64_t steps_ = 0;     // Since the model was loaded.
  std::optional<ModelCard> card_;
  std::optional<size_t> group_slot_;
  std::optional<Model> model_;
  std::vector<TableSpec> tables_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<GpuTraining> gpu_;  // In its place, with use_ps_gpu.
  std::optional<MetricsLog> metrics_;
  std::optional<JobSaver> saver_;
  Safepoints safepoints_{team_, saver_};
};

}  // namespace parashard
