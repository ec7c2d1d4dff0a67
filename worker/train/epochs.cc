#include "worker/train/epochs.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/os/signals.h"
#include "common/text.h"
#include "worker/checkpointing/unsaved_work.h"
#include "worker/data/data_checks.h"
#include "worker/train/progress_log.h"

namespace parashard {
namespace {

class EpochTrainer {
 public:
  EpochTrainer(TrainerContext& team, Learner& learner)
      : team_(team), job_(team.job), learner_(learner) {}

  absl::StatusOr<TrainResult> Run(bool resume, const ProgressView& view) {
    PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job_));
    PS_RETURN_IF_ERROR(learner_.Prepare(resume, files));
    PS_RETURN_IF_ERROR(Load(files));
    const DataFacts data{portion_->digest, train_->window_bytes()};
    PS_ASSIGN_OR_RETURN(at_, learner_.start().Position(files, data, team_.role().trainer_count));
    PS_RETURN_IF_ERROR(learner_.SetUp(at_));
    if (team_.is_first() && (at_.epochs > 0 || IsWithinEpoch(at_))) {
      team_.runtime.log("resuming after " + DescribeEpochs(at_));
    }
    if (at_.epochs < job_.epochs) PS_RETURN_IF_ERROR(TrainAndSave(view));
    TrainResult result{.samples = at_.samples, .time = Seconds(at_.seconds), .loss = at_.last_loss};
    portion_.reset();
    train_.reset();
    if (test_) {
      PS_ASSIGN_OR_RETURN(result.test, learner_.Test(*test_));
    }
    return result;
  }

 private:
  absl::Status Load(const JobFiles& files) {
    PS_ASSIGN_OR_RETURN(train_,
                        JobData::Open(team_, learner_.card(), files.train, JobData::Use::kTraining,
                                      "the training data", learner_.start().window_bytes()));
    PS_ASSIGN_OR_RETURN(portion_, train_->Next());
    const JobData::Tally& train = train_->tally();
    if (train.samples == 0) return NoSamples(job_, "data.train");
    JobData::Tally test;
    // Read now, so that a fault in the test data shows before hours of training, not after.
    if (!job_.test.empty()) {
      PS_ASSIGN_OR_RETURN(test_,
                          JobData::Open(team_, learner_.card(), files.test, JobData::Use::kTesting,
                                        "the test data", train_->window_bytes()));
      PS_RETURN_IF_ERROR(test_->Try());
      test = test_->tally();
      if (test_->is_whole() && test.samples == 0) return NoSamples(job_, "data.test");
    }
    const uint64_t bad_rows = train.bad_rows + test.bad_rows;
    PS_RETURN_IF_ERROR(CheckBadRowCount(job_, bad_rows));
    if (!team_.is_first()) return absl::OkStatus();
    if (!files.held_out.empty()) team_.runtime.log(files.DescribeHeldOut());
    const Schema& schema = learner_.card()->schema;
    team_.runtime.log(absl::StrCat(
        train_->is_whole() ? "loaded " : "loaded the first ",
        Counted(train.samples, "training sample"), " from ", Counted(files.train.size(), "file"),
        test.samples > 0 ? " and " + Counted(test.samples, "test sample") : "", ", with ",
        Counted(schema.slots.size(), "slot"), " and ", Counted(schema.dense.size(), "dense column"),
        bad_rows > 0 ? "; skipped " + Counted(bad_rows, "bad row") : ""));
    if (train.idle_trainers > 0 && job_.read.has_pipe() && job_.shuffle != Shuffle::kGlobal) {
      team_.runtime.log(
          absl::StrCat(Counted(train.idle_trainers, "trainer"),
                       " will be idle: with a pipe command, each file goes to one trainer"));
    }
    return absl::OkStatus();
  }

  absl::Status TrainAndSave(const ProgressView& view) {
    if (job_.checkpoint.dir.empty()) return Train(view);
    const UnsavedWork work(team_);
    absl::Status trained = Train(view);
    if (!trained.ok() && !IsAgreedStop(trained, team_)) return trained;
    team_.times.Begin(Activity::kSaving);
    if (team_.is_first()) {
      PS_ASSIGN_OR_RETURN(const uint64_t number, learner_.saver()->Save(Checkpoint()));
      if (!trained.ok()) {
        team_.runtime.log(absl::StrCat("saved ", VersionName(number), " after ",
                                       DescribeEpochs(at_), ". To go on, add --resume."));
      }
    }
    PS_RETURN_IF_ERROR(team_.membership.Barrier("save the model"));
    return trained;
  }

  // After SIGTERM, all trainers give StoppedBy(SIGTERM) with the same steps applied.
  absl::Status Train(const ProgressView& view) {
    for (uint64_t window = 0; window < at_.windows; ++window) {
      if (portion_->is_last)
        return Refused("cannot resume: the training files give fewer samples than before");
      PS_RETURN_IF_ERROR(NextPortion());
    }
    // Before the clock starts, as a global shuffle is part of loading.
    PS_ASSIGN_OR_RETURN(BatchPlan all, Arrange(at_.epochs));
    std::optional<BatchPlan> next_epoch;
    std::optional<ProgressLog> log;
    ProgressView show;
    if (team_.is_first()) {
      log.emplace(learner_, job_.model.loss, at_);
      show = [&](const Progress& progress) {
        view(progress);
        log->Add(progress);
      };
    }
    ProgressTracker progress(
        team_.membership, team_.runtime.clock,
        {job_.model.loss, job_.epochs, SamplesPerEpoch(), at_.epochs, Seconds(at_.seconds),
         team_.is_first() ? at_.meter : std::vector<double>()},
        show);
    const auto observe = [&](const Batch& batch, std::span<const float> outputs) {
      progress.Add(batch, outputs);
    };
    while (true) {
      const BatchPlan samples = UpToCheckpoint(all, at_.steps, at_.all_steps);
      PS_ASSIGN_OR_RETURN(const std::optional<BatchPlan> next, Foresee(all, samples, next_epoch));
      PS_ASSIGN_OR_RETURN(const Pause pause, learner_.Train(samples, next, observe));
      const uint64_t steps = pause.step - at_.steps;
      at_.steps = pause.step;
      at_.all_steps += steps;
      const bool ends_portion = at_.steps >= all.end_step;
      PS_RETURN_IF_ERROR(Meet(progress, ends_portion));
      if (at_.epochs == job_.epochs) return absl::OkStatus();
      if (pause.is_terminated) return StoppedBy(SIGTERM);
      const uint64_t every = job_.checkpoint.every_steps;
      if (pause.is_save_due || (steps > 0 && every > 0 && at_.all_steps % every == 0))
        PS_RETURN_IF_ERROR(BeginCheckpoint());
      if (!ends_portion) continue;
      all = {};
      PS_RETURN_IF_ERROR(NextPortion());
      PS_ASSIGN_OR_RETURN(
          all, next_epoch ? *std::exchange(next_epoch, std::nullopt) : Arrange(at_.epochs));
    }
  }

  absl::Status NextPortion() {
    portion_.reset();
    PS_ASSIGN_OR_RETURN(portion_, train_->Next(/*may_stop=*/true));
    return absl::OkStatus();
  }

  // 0 if it is not yet known.
  uint64_t SamplesPerEpoch() const {
    return train_->is_whole() ? train_->tally().samples : at_.samples / std::max(at_.epochs, 1U);
  }

  absl::StatusOr<BatchPlan> Arrange(uint64_t epoch) {
    const bool as_in_format_1 = epoch == at_.epochs && !at_.spreads_samples;
    return train_->Arrange(portion_, epoch, as_in_format_1);
  }

  // The steps of `all` from `step` to the next checkpoint of checkpoint.every_steps, if the job has
  // taken `all_steps` before it.
  BatchPlan UpToCheckpoint(BatchPlan all, uint64_t step, uint64_t all_steps) const {
    all.first_step = step;
    if (const uint64_t every = job_.checkpoint.every_steps; every > 0)
      all.end_step = std::min(all.end_step, step + every - all_steps % every);
    return all;
  }

  // On GPUs: the steps of `all` or of `next_epoch` that follow `part`, if they are in memory. It
  // arranges `next_epoch` for that.
  absl::StatusOr<std::optional<BatchPlan>> Foresee(const BatchPlan& all, const BatchPlan& part,
                                                   std::optional<BatchPlan>& next_epoch) {
    if (!job_.gpu) return std::nullopt;
    const uint64_t all_steps = at_.all_steps + part.end_step - part.first_step;
    if (part.end_step < all.end_step) return UpToCheckpoint(all, part.end_step, all_steps);
    if (!train_->is_whole() || at_.epochs + 1 == job_.epochs) return std::nullopt;
    if (!next_epoch) {
      PS_ASSIGN_OR_RETURN(next_epoch, Arrange(at_.epochs + 1));
    }
    return UpToCheckpoint(*next_epoch, 0, all_steps);
  }

  // Waits until all trainers have come this far, and takes in their figures.
  absl::Status Meet(ProgressTracker& progress, bool ends_portion) {
    if (ends_portion && portion_->is_last) {
      PS_RETURN_IF_ERROR(EndEpoch(progress));
    } else {
      PS_ASSIGN_OR_RETURN(const Meter all,
                          progress.Meet(absl::StrCat("finish step ", at_.all_steps)));
      at_.meter = all.sums();
      if (ends_portion) ++at_.windows;
    }
    if (ends_portion) at_.steps = 0;
    at_.seconds = progress.elapsed().count();
    return absl::OkStatus();
  }

  absl::Status EndEpoch(ProgressTracker& progress) {
    PS_ASSIGN_OR_RETURN(const Meter all, progress.EndEpoch());
    ++at_.epochs;
    at_.windows = 0;
    at_.spreads_samples = true;
    at_.batch_size = job_.batch_size.value_or(0);
    at_.samples += all.samples();
    at_.last_loss = all.MeanLoss();
    at_.meter.clear();
    MetricsRecord record{"epoch"};
    record.Set("epoch", at_.epochs);
    Scores{all}.AddTo(record);
    record.Set("total_samples", at_.samples);
    record.Set("bad_rows", train_->tally().bad_rows);
    PS_RETURN_IF_ERROR(team_.AddTimes(record));
    if (!team_.is_first()) return absl::OkStatus();
    if (const uint64_t bad = train_->tally().bad_rows; bad > 0 && !train_->is_whole()) {
      team_.runtime.log(absl::StrCat("epoch ", at_.epochs, " skipped ", Counted(bad, "bad row")));
    }
    learner_.metrics().Add(std::move(record));
    return absl::OkStatus();
  }

  JobSaver::Version Checkpoint() const { return {learner_.Describe(at_), {"checkpoint"}}; }

  absl::Status BeginCheckpoint() {
    team_.times.Begin(Activity::kSaving);
    if (JobSaver* saver = learner_.saver())
      PS_RETURN_IF_ERROR(saver->SaveInBackground(Checkpoint()));
    return team_.membership.Barrier("begin a checkpoint");
  }

  TrainerContext& team_;
  const JobConfig& job_;
  Learner& learner_;
  std::unique_ptr<JobData> train_;
  std::unique_ptr<JobData> test_;  // Null if the job has none.
  std::shared_ptr<Portion> portion_;
  proto::TrainingProgressT at_;
};

}  // namespace

absl::StatusOr<TrainResult> TrainEpochs(TrainerContext& team, Learner& learner, bool resume,
                                        const ProgressView& view) {
  return EpochTrainer(team, learner).Run(resume, view);
}

}  // namespace parashard
