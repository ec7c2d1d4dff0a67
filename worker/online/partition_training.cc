#include "worker/online/partition_training.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "common/text.h"
#include "worker/context/gather.h"
#include "worker/train/training_loop.h"

namespace parashard {
namespace {

class PartitionTrainer final : private TrainingLoop {
 public:
  PartitionTrainer(TrainerContext& context, JobModel& model, Partition partition, JobData& data,
                   Holdout& holdout, uint64_t fingerprint)
      : TrainingLoop(context, model), partition_(partition), data_(data), holdout_(holdout) {
    position_.data_digest = fingerprint;
  }

  absl::StatusOr<Seconds> Run() {
    PS_RETURN_IF_ERROR(Resume());
    start_ = context_.runtime.clock.Now() - Seconds(position_.seconds);
    if (context_.is_trainer_0()) {
      model_.saver()->RestartTimer();
      // NextWindow has a barrier, so no trainer pushes before the date is set.
      PS_RETURN_IF_ERROR(context_.client.SetDate(partition_.day));
    }
    absl::StatusOr<BatchPlan> first = NextWindow();
    const absl::Status trained = first.ok() ? TrainFrom(*std::move(first)) : first.status();
    // After a complete partition, the caller saves a version instead.
    if (!trained.ok()) return SaveAfter(trained);
    return context_.runtime.clock.Now() - start_;
  }

 private:
  // Windows that a resumed job has trained on are still read and planned, to rebuild the held-out
  // slice and the card's dense ranges.
  absl::StatusOr<BatchPlan> NextWindow() override {
    const uint64_t shuffle_id = uint64_t{partition_.day} << 16 | partition_.index;
    while (true) {
      PS_ASSIGN_OR_RETURN(const std::shared_ptr<DataWindow> window, data_.Next(/*may_stop=*/true));
      PS_RETURN_IF_ERROR(holdout_.SwapSlices(context_, *window));
      PS_ASSIGN_OR_RETURN(BatchPlan plan, data_.PlanSteps(window, shuffle_id));
      is_last_window_ = window->is_last;
      const bool is_trained = windows_read_++ < position_.windows;
      if (is_trained) plan.end_step = 0;
      if (!is_trained || is_last_window_) return plan;
    }
  }

  // A save needs no further barrier: an online job has safepoints, and a GPU pass ends on all
  // trainers together.
  absl::StatusOr<bool> AfterSteps(bool ends_window) override {
    return ends_window && is_last_window_;
  }

  std::string DescribeSave(uint64_t) const override { return DescribePosition(); }

  JobSaver::Version Checkpoint() override {
    position_.seconds = (context_.runtime.clock.Now() - start_).count();
    return {.attachments = model_.MakeAttachments(position_), .in_progress_folder = folder_};
  }

  // For trainer 0. If the save in progress has this fingerprint, moves to its position and returns
  // it.
  absl::StatusOr<std::optional<CheckpointReader>> FindSave() {
    FileSystem& files = context_.runtime.files;
    PS_ASSIGN_OR_RETURN(const auto version, FindLatestVersion(files, folder_));
    if (!version) return std::nullopt;
    PS_ASSIGN_OR_RETURN(CheckpointReader save, CheckpointReader::Open(files, *version));
    PS_ASSIGN_OR_RETURN(const proto::TrainingProgressT stored, ReadProgress(save));
    if (stored.data_digest != position_.data_digest) {
      context_.runtime.log(absl::StrCat(
          name_, ": training from its start, as ", *version,
          " was made with other files, settings or trainers, or from another version"));
      return std::nullopt;
    }
    position_ = stored;
    context_.runtime.log("resuming after " + DescribePosition());
    return save;
  }

  absl::Status Resume() {
    const std::string advice =
        absl::StrCat("To train on ", name_, " from its start, remove ", folder_, ".");
    absl::StatusOr<std::optional<CheckpointReader>> save =
        context_.is_trainer_0() ? FindSave() : std::nullopt;
    PS_RETURN_IF_ERROR(AdviseIfDamaged(save.status(), advice));
    struct Position {
      uint64_t windows, steps;
    };
    PS_ASSIGN_OR_RETURN(const auto positions,
                        GatherOne(context_.membership, "find their position in " + name_,
                                  Position{position_.windows, position_.steps}));
    position_.windows = positions[0].windows;
    position_.steps = positions[0].steps;
    if (!IsWithinEpoch(position_)) return absl::OkStatus();
    const std::optional<CheckpointReader>& found = *save;
    return AdviseIfDamaged(model_.Load(found ? &*found : nullptr), advice);
  }

  // As in "1 window and 30 steps of 20260301/3".
  std::string DescribePosition() const {
    return absl::StrCat(position_.windows > 0 ? Counted(position_.windows, "window") + " and " : "",
                        Counted(position_.steps, "step"), " of ", name_);
  }

  const Partition partition_;
  JobData& data_;
  Holdout& holdout_;
  const std::string name_ = job_.online->NameOf(partition_);
  const std::string folder_ = InProgressFolder(job_, partition_);
  uint64_t windows_read_ = 0;
  bool is_last_window_ = false;
  Seconds start_{0};
};

}  // namespace

std::string InProgressFolder(const JobConfig& job) { return job.checkpoint.dir + "/in-progress"; }

std::string InProgressFolder(const JobConfig& job, Partition partition) {
  return absl::StrCat(InProgressFolder(job), "/", FormatDay(partition.day), "-", partition.index);
}

absl::StatusOr<bool> HasSaveFrom(FileSystem& files, const JobConfig& job, Day day) {
  const absl::StatusOr<std::vector<std::string>> names = files.List(InProgressFolder(job));
  if (absl::IsNotFound(names.status())) return false;
  PS_RETURN_IF_ERROR(names.status());
  // The names begin with YYYYMMDD, so they sort by day.
  return std::ranges::any_of(*names,
                             [&](const std::string& name) { return name >= FormatDay(day); });
}

absl::StatusOr<Seconds> TrainOnPartition(TrainerContext& context, JobModel& model,
                                         Partition partition, JobData& data, Holdout& holdout,
                                         uint64_t fingerprint) {
  return PartitionTrainer(context, model, partition, data, holdout, fingerprint).Run();
}

}  // namespace parashard
