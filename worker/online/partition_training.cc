#include "worker/online/partition_training.h"

#include <csignal>
#include <memory>
#include <optional>

#include "common/flat.h"
#include "common/os/signals.h"
#include "common/text.h"
#include "worker/checkpointing/unsaved_work.h"
#include "worker/context/gather.h"

namespace parashard {
namespace {

class PartitionTrainer {
 public:
  PartitionTrainer(TrainerContext& team, Learner& learner, Partition partition,
                   uint64_t fingerprint)
      : team_(team), learner_(learner), partition_(partition) {
    at_.data_digest = fingerprint;
  }

  absl::StatusOr<Seconds> Run(JobData& data, Holdout& holdout) {
    PS_RETURN_IF_ERROR(Resume());
    start_ = team_.runtime.clock.Now() - Seconds(at_.seconds);
    if (team_.is_first()) {
      learner_.saver()->RestartTimer();
      // The exchange has a barrier, so no trainer pushes before the date is set.
      PS_RETURN_IF_ERROR(team_.client.SetDate(partition_.day));
    }
    absl::Status trained = Train(data, holdout);
    if (trained.ok()) return team_.runtime.clock.Now() - start_;
    if (!IsAgreedStop(trained, team_)) return trained;
    team_.times.Begin(Activity::kSaving);
    if (team_.is_first()) {
      PS_RETURN_IF_ERROR(learner_.saver()->Save(Checkpoint()).status());
      team_.runtime.log(absl::StrCat("saved ", DescribePlace(), ". To go on, add --resume."));
    }
    PS_RETURN_IF_ERROR(team_.membership.Barrier("save a part of " + name_));
    return trained;
  }

 private:
  // Windows that are already learnt are still arranged, for their held-out samples and ranges.
  absl::Status Train(JobData& data, Holdout& holdout) {
    const uint64_t round = uint64_t{partition_.day} << 16 | partition_.pass;
    for (uint64_t window = 0;; ++window) {
      PS_ASSIGN_OR_RETURN(const std::shared_ptr<Portion> portion, data.Next(/*may_stop=*/true));
      PS_RETURN_IF_ERROR(holdout.Exchange(team_, *portion));
      PS_ASSIGN_OR_RETURN(const BatchPlan samples, data.Arrange(portion, round));
      if (window == at_.windows) PS_RETURN_IF_ERROR(TrainOnWindow(samples, portion->is_last));
      if (portion->is_last) return absl::OkStatus();
    }
  }

  absl::Status TrainOnWindow(BatchPlan samples, bool is_last) {
    for (bool has_ended = false; !has_ended;) {
      samples.first_step = at_.steps;
      PS_ASSIGN_OR_RETURN(
          const Pause pause,
          learner_.Train(samples, std::nullopt, [](const Batch&, std::span<const float>) {}));
      PS_RETURN_IF_ERROR(team_.membership.Barrier("train on " + name_));
      has_ended = pause.step >= samples.end_step;
      // The version is about to be saved.
      if (has_ended && is_last) break;
      at_.steps = has_ended ? 0 : pause.step;
      at_.windows += has_ended ? 1 : 0;
      if (pause.is_terminated) return StoppedBy(SIGTERM);
      if (!pause.is_save_due) continue;
      team_.times.Begin(Activity::kSaving);
      if (team_.is_first()) PS_RETURN_IF_ERROR(learner_.saver()->SaveInBackground(Checkpoint()));
      PS_RETURN_IF_ERROR(team_.membership.Barrier("begin to save a part of " + name_));
    }
    return absl::OkStatus();
  }

  JobSaver::Version Checkpoint() {
    at_.seconds = (team_.runtime.clock.Now() - start_).count();
    return {.attachments = learner_.Describe(at_), .scratch_folder = folder_};
  }

  // For trainer 0. Gives the save in progress and moves to its place, if it is of this training.
  absl::StatusOr<std::optional<CheckpointReader>> FindSave() {
    FileSystem& files = team_.runtime.files;
    PS_ASSIGN_OR_RETURN(const auto version, FindLatestVersion(files, folder_));
    if (!version) return std::nullopt;
    PS_ASSIGN_OR_RETURN(CheckpointReader save, CheckpointReader::Open(files, *version));
    PS_ASSIGN_OR_RETURN(const Buffer encoded, save.Attachment(kProgressAttachment));
    PS_ASSIGN_OR_RETURN(const auto stored,
                        Unpack<proto::TrainingProgressT>(encoded, *version + ": its progress"));
    if (stored.data_digest != at_.data_digest) {
      team_.runtime.log(absl::StrCat(
          name_, ": training from its start, as ", *version,
          " was made with other files, settings or trainers, or from another version"));
      return std::nullopt;
    }
    at_ = stored;
    team_.runtime.log("resuming after " + DescribePlace());
    return save;
  }

  absl::Status Resume() {
    const auto with_way_out = [&](const absl::Status& status) {
      if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
      return absl::Status(status.code(), absl::StrCat(status.message(), ". To train on ", name_,
                                                      " from its start, remove ", folder_, "."));
    };
    absl::StatusOr<std::optional<CheckpointReader>> save =
        team_.is_first() ? FindSave() : std::nullopt;
    PS_RETURN_IF_ERROR(with_way_out(save.status()));
    struct Place {
      uint64_t windows, steps;
    };
    PS_ASSIGN_OR_RETURN(const auto places,
                        GatherFigures(team_.membership, "find their place in " + name_,
                                      Place{at_.windows, at_.steps}));
    at_.windows = places[0].windows;
    at_.steps = places[0].steps;
    if (!IsWithinEpoch(at_)) return absl::OkStatus();
    const std::optional<CheckpointReader>& found = *save;
    return with_way_out(learner_.Load(found ? &*found : nullptr));
  }

  // As in "1 window and 30 steps of 20260301/3".
  std::string DescribePlace() const {
    return absl::StrCat(at_.windows > 0 ? Counted(at_.windows, "window") + " and " : "",
                        Counted(at_.steps, "step"), " of ", name_);
  }

  TrainerContext& team_;
  Learner& learner_;
  const Partition partition_;
  const std::string name_ = team_.job.online->NameOf(partition_);
  const std::string folder_ = InProgressFolder(team_.job, partition_);
  proto::TrainingProgressT at_;  // Within the partition.
  Seconds start_{0};
};

}  // namespace

std::string InProgressFolder(const JobConfig& job) { return job.checkpoint.dir + "/in-progress"; }

std::string InProgressFolder(const JobConfig& job, Partition partition) {
  return absl::StrCat(InProgressFolder(job), "/", FormatDay(partition.day), "-", partition.pass);
}

absl::StatusOr<Seconds> TrainOnPartition(TrainerContext& team, Learner& learner,
                                         Partition partition, JobData& data, Holdout& holdout,
                                         uint64_t fingerprint) {
  return PartitionTrainer(team, learner, partition, fingerprint).Run(data, holdout);
}

}  // namespace parashard
