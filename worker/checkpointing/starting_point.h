#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/membership.h"
#include "model/card.h"
#include "model/layout.h"
#include "proto/model_generated.h"
#include "table/parameters.h"
#include "worker/checkpointing/position.h"
#include "worker/checkpointing/saving.h"

namespace parashard {

// Appends `advice` to an error that reports a damaged or missing checkpoint file.
absl::Status AdviseIfDamaged(const absl::Status& status, std::string_view advice);

// What a run of a job starts from: nothing, the job's own newest checkpoint, the model of
// checkpoint.init_from, or what earlier trainers have left on the servers. Trainer 0 finds it and
// loads it into the servers. The other trainers learn its card and position from Share.
class StartingPoint {
 public:
  StartingPoint(const Runtime& runtime, const JobConfig& job) : runtime_(runtime), job_(job) {}

  // For trainer 0: finds the checkpoint, and checks that the job fits it and may replace what the
  // servers hold. Changes nothing.
  absl::Status Find(TableClient& client, bool resume);

  // For trainer 0: makes the job's newest version the one to start from, if it has saved any.
  absl::Status MoveToNewestVersion();

  // A collective call that broadcasts what trainer 0 has found.
  absl::Status Share(Membership& membership);

  // In place of Find and Share, on all trainers: the servers already hold the model at `position`.
  void TakeOver(proto::TrainingProgressT position, ModelCard card);

  // The id of the job, which all of its runs share. Only on trainer 0.
  uint64_t job_id() const { return job_id_; }

  // The version that the job resumes from, or null. Only on trainer 0.
  const CheckpointReader* resumed() const {
    return progress_ && checkpoint_ ? &*checkpoint_ : nullptr;
  }

  // Empty unless the run starts from a built-in model.
  const std::optional<ModelCard>& card() const { return card_; }

  // The position that the run goes on from, if any.
  const std::optional<proto::TrainingProgressT>& progress() const { return progress_; }

  // Where to train from, for each kind of job.
  absl::StatusOr<proto::TrainingProgressT> Position(const JobFiles& files, const DataFacts& data,
                                                    uint32_t trainer_count) const {
    return PositionInEpochs(job_, job_id_, progress_, files, data, trainer_count);
  }
  absl::StatusOr<proto::TrainingProgressT> OnlinePosition() const {
    return PositionInDays(job_, job_id_, progress_);
  }

  // For trainer 0: replaces the servers' tables with the starting point's, or with those of `later`
  // if it is not null. Then applies the settings of `tables`, and creates any that are missing,
  // with the `initial` values. If `card` is a revision, they get the starting point's weights.
  absl::Status SetUpTables(TableClient& client, const ModelCard& card,
                           std::vector<TableSpec> tables, BatchRows initial,
                           const CheckpointReader* later) const;

 private:
  absl::Status OpenCheckpoint(const std::string& folder, bool is_own);
  absl::Status CarryWeights(TableClient& client, const ModelCard& card, BatchRows& initial) const;
  absl::Status CheckMayReplace(TableClient& client, bool resume) const;

  const Runtime& runtime_;
  const JobConfig& job_;
  // Only on trainer 0.
  std::optional<CheckpointReader> checkpoint_;
  uint64_t stored_job_id_ = 0;  // Of the job that saved `checkpoint_`, or 0.
  uint64_t job_id_ = 0;

  std::optional<ModelCard> card_;
  std::optional<proto::TrainingProgressT> progress_;
};

}  // namespace parashard
