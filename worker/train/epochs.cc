#include "worker/train/epochs.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/os/signals.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "worker/checkpointing/unsaved_work.h"
#include "worker/data/data_checks.h"
#include "worker/train/elastic_epochs.h"
#include "worker/train/progress_log.h"
#include "worker/train/schedule.h"
#include "worker/train/training_loop.h"
#include "worker/train/trial.h"
#include "worker/train/validator.h"

namespace parashard {
namespace {

class EpochTrainer final : private TrainingLoop {
 public:
  EpochTrainer(TrainerContext& context, JobModel& model) : TrainingLoop(context, model) {}

  absl::StatusOr<TrainResult> Run(bool resume, const ProgressView& view) {
    if (elastic_.has_taken_over()) BeginUnsavedWork();
    PS_RETURN_IF_ERROR(model_.Prepare(resume));
    PS_RETURN_IF_ERROR(LoadTrainingData());
    PS_RETURN_IF_ERROR(FindPosition());
    PS_ASSIGN_OR_RETURN(
        const uint64_t trial_samples,
        model_.start().progress() ? 0 : PlanSchedule(context_, *model_.card(), *train_, position_));
    PS_RETURN_IF_ERROR(LoadScoredData(context_.files));
    PS_RETURN_IF_ERROR(model_.SetUp(position_));
    if (trial_samples > 0) {
      PS_ASSIGN_OR_RETURN(position_.epoch_limit,
                          RunTrial(context_, model_, *train_, trial_samples, position_));
    }
    LogStart();
    if (validator_ && !elastic_.has_taken_over()) PS_RETURN_IF_ERROR(validator_->Resume(position_));
    PS_ASSIGN_OR_RETURN(tables_epoch_, context_.client.servers().Epoch());
    if (!IsComplete() || (validator_ && !HoldsBest(position_)) || elastic_.has_taken_over())
      PS_RETURN_IF_ERROR(TrainAndSave(view));
    TrainResult result{.samples = position_.samples,
                       .time = Seconds(position_.seconds),
                       .loss = position_.last_loss};
    window_.reset();
    train_.reset();
    if (validator_) {
      PS_ASSIGN_OR_RETURN(result.validation, validator_->Result(position_));
    }
    if (test_) {
      PS_ASSIGN_OR_RETURN(result.test, model_.Test(*test_));
    }
    return result;
  }

 private:
  uint32_t epochs() const { return EpochsOf(job_, position_); }

  bool IsComplete() const {
    return position_.epochs >= epochs() || (validator_ && validator_->IsOutOfPatience(position_));
  }

  absl::Status FindPosition() {
    // A pipe command may draw other samples each time, which must not end a job that is running.
    const DataFacts data{elastic_.has_taken_over() && job_.read.has_pipe() ? 0 : window_->digest,
                         train_->window_bytes()};
    PS_ASSIGN_OR_RETURN(position_,
                        model_.start().Position(context_.files, data, train_->share_count()));
    position_.data_digest = window_->digest;
    return absl::OkStatus();
  }

  void LogStart() const {
    if (!context_.is_trainer_0()) return;
    const std::string trainers = Counted(context_.role().trainer_count, "trainer");
    if (elastic_.has_taken_over()) {
      context_.runtime.log(
          absl::StrCat("going on with ", trainers, " after ", DescribeEpochs(position_)));
    } else if (position_.epochs > 0 || IsWithinEpoch(position_)) {
      context_.runtime.log("resuming after " + DescribeEpochs(position_));
      if (epochs() < job_.epochs) {
        context_.runtime.log(
            absl::StrCat("the job ends after ", Counted(epochs(), "epoch"),
                         ", as its trial overfitted with more. For all, set data.validation = 0"));
      }
    }
  }

  absl::Status LoadTrainingData() {
    const std::optional<proto::TrainingProgressT>& start = model_.start().progress();
    PS_ASSIGN_OR_RETURN(train_,
                        JobData::Open(context_, model_.card(), context_.files.train,
                                      start ? JobData::Use::kTraining : JobData::Use::kRevising,
                                      "the training data", elastic_.ChooseLayout(start)));
    PS_ASSIGN_OR_RETURN(window_, train_->Next());
    return train_->totals().samples > 0 ? absl::OkStatus() : NoSamples(job_, "data.train");
  }

  absl::StatusOr<std::unique_ptr<JobData>> OpenScored(const std::vector<DataFile>& files,
                                                      JobData::Use use, const std::string& key) {
    return JobData::Open(context_, model_.card(), files, use, "the " + key + " data",
                         {train_->window_bytes()});
  }

  absl::StatusOr<std::unique_ptr<JobData>> SplitOffValidation() {
    window_.reset();
    PS_ASSIGN_OR_RETURN(auto held_out, train_->SplitOff(position_.validation_share));
    PS_ASSIGN_OR_RETURN(window_, train_->Next());
    if (train_->totals().samples == 0) return NoSamples(job_, "data.train");
    return held_out;
  }

  // Reads data now that is scored later, so that a fault in it shows before hours of training.
  absl::StatusOr<DataTotals> Probe(JobData& data, const std::string& key) {
    PS_RETURN_IF_ERROR(data.Probe());
    if (data.is_whole() && data.totals().samples == 0) return NoSamples(job_, "data." + key);
    return data.totals();
  }

  absl::Status LoadScoredData(const JobFiles& files) {
    DataTotals validation;
    if (position_.validation_share > 0 || !files.validation.empty()) {
      PS_ASSIGN_OR_RETURN(
          auto data, files.validation.empty()
                         ? SplitOffValidation()
                         : OpenScored(files.validation, JobData::Use::kValidating, "validation"));
      PS_ASSIGN_OR_RETURN(validation, Probe(*data, "validation"));
      validator_.emplace(context_, model_, std::move(data));
    }
    DataTotals test;
    if (!job_.test.empty()) {
      PS_ASSIGN_OR_RETURN(test_, OpenScored(files.test, JobData::Use::kTesting, "test"));
      PS_ASSIGN_OR_RETURN(test, Probe(*test_, "test"));
    }
    const DataTotals& train = train_->totals();
    const uint64_t bad_rows = train.bad_rows + validation.bad_rows + test.bad_rows;
    PS_RETURN_IF_ERROR(CheckBadRowCount(job_, bad_rows));
    if (!context_.is_trainer_0() || elastic_.has_taken_over()) return absl::OkStatus();
    for (const std::string& note : files.notes) context_.runtime.log(note);
    const Schema& schema = model_.card()->schema;
    context_.runtime.log(absl::StrCat(
        train_->is_whole() ? "loaded " : "loaded the first ",
        Counted(train.samples, "training sample"), " from ", Counted(files.train.size(), "file"),
        validation.samples > 0 ? " and " + Counted(validation.samples, "validation sample") : "",
        test.samples > 0 ? " and " + Counted(test.samples, "test sample") : "", ", with ",
        Counted(schema.slots.size(), "slot"), " and ", Counted(schema.dense.size(), "dense column"),
        bad_rows > 0 ? "; skipped " + Counted(bad_rows, "bad row") : ""));
    if (train.idle_trainers > 0 && job_.read.has_pipe() && job_.shuffle != Shuffle::kGlobal) {
      context_.runtime.log(
          absl::StrCat(Counted(train.idle_trainers, "trainer"),
                       " will be idle: with a pipe command, each file goes to one trainer"));
    }
    return absl::OkStatus();
  }

  void BeginUnsavedWork() {
    if (job_.checkpoint.dir.empty() || unsaved_) return;
    unsaved_.emplace(context_);
    if (context_.is_resizable && !context_.handover.unsaved)
      context_.handover.unsaved.emplace(context_.termination);
  }

  // Trainers that take over after the last epoch have only the save left to do.
  absl::Status TrainAndSave(const ProgressView& view) {
    BeginUnsavedWork();
    absl::Status status = ValidateIfDue();
    if (status.ok() && !IsComplete()) status = Train(view);
    if (status.ok() && validator_) status = RestoreBest();
    if (!job_.checkpoint.dir.empty()) status = SaveAfter(status);
    if (status.ok() || IsStoppedBy(status, SIGTERM)) context_.handover.unsaved.reset();
    unsaved_.reset();
    return status;
  }

  absl::Status ValidateIfDue() {
    if (!validator_ || !validator_->IsDue(position_)) return absl::OkStatus();
    PS_RETURN_IF_ERROR(validator_->Validate(position_));
    if (HoldsBest(position_) && !IsComplete() && !job_.checkpoint.dir.empty())
      PS_RETURN_IF_ERROR(SaveAfter(absl::OkStatus()));
    elastic_.Reach(position_);
    // Trainers that took over after a step had begun must not validate again.
    return context_.membership.Barrier("finish validating");
  }

  absl::Status RestoreBest() {
    if (!HoldsBest(position_) && !job_.checkpoint.dir.empty()) elastic_.DropPoint();
    return validator_->RestoreBest(position_);
  }

  absl::Status Train(const ProgressView& view) {
    for (uint64_t skipped = 0;; ++skipped) {
      if (!elastic_.CheckSameOrder(position_, train_->totals())) return Regroup();
      if (skipped == position_.windows) break;
      if (window_->is_last)
        return Refused("cannot resume: the training files give fewer samples than before");
      // A save would have to wait for the step that only some partitions may have.
      PS_RETURN_IF_ERROR(ReadWindow(/*may_stop=*/!elastic_.has_taken_over()));
    }
    // Before the clock starts, as a global shuffle is part of loading.
    PS_ASSIGN_OR_RETURN(BatchPlan first, PlanSteps());
    elastic_.RestoreMeter(*train_, *window_, position_);
    read_time_ = (context_.runtime.clock.Now() - start_) / (position_.windows + 1);
    BeginWindow();
    std::optional<ProgressLog> log;
    ProgressView show;
    ProgressTracker::Plan plan{job_.model.loss, epochs(), SamplesPerEpoch(), position_.epochs,
                               Seconds(position_.seconds)};
    if (context_.is_trainer_0()) {
      plan.sums = position_.meter;
      log.emplace(model_, job_.model.loss, position_);
      show = [&](const Progress& progress) {
        view(progress);
        log->Add(progress);
      };
    }
    progress_.emplace(context_.membership, context_.runtime.clock, std::move(plan), show);
    absl::Status trained = TrainFrom(std::move(first));
    elastic_.Stop(trained, progress_->CopySums());
    progress_.reset();
    return trained;
  }

  void BeginWindow() {
    position_.order_digest = train_->totals().order_digest;
    position_.digested_windows = train_->totals().windows;
    elastic_.BeginWindow(position_, *model_.card(), tables_epoch_, *train_, *window_);
    model_.safepoints().set_regroups(
        elastic_.ChooseRegroups(*train_, read_time_ * (position_.windows + 1)));
  }

  absl::Status ReadWindow(bool may_stop) {
    window_.reset();
    PS_ASSIGN_OR_RETURN(window_, train_->Next(may_stop));
    return absl::OkStatus();
  }

  // Returns 0 if it is not yet known.
  uint64_t SamplesPerEpoch() const {
    return train_->is_whole() ? train_->totals().samples
                              : position_.samples / std::max(position_.epochs, 1U);
  }

  absl::StatusOr<BatchPlan> PlanSteps() {
    return train_->PlanSteps(window_, position_.epochs, Format1BatchSize(position_));
  }

  absl::StatusOr<BatchPlan> NextWindow() override {
    if (!IsWithinEpoch(position_)) {
      PS_ASSIGN_OR_RETURN(const bool regroups, elastic_.RegroupsBetweenEpochs(*train_));
      if (regroups) return Regroup();
    }
    PS_RETURN_IF_ERROR(ReadWindow(/*may_stop=*/true));
    PS_ASSIGN_OR_RETURN(BatchPlan plan,
                        next_epoch_ ? *std::exchange(next_epoch_, std::nullopt) : PlanSteps());
    BeginWindow();
    return plan;
  }

  absl::StatusOr<const BatchPlan*> PeekNextWindow() override {
    if (!train_->is_whole() || position_.epochs + 1 == epochs()) return nullptr;
    if (!next_epoch_) {
      PS_ASSIGN_OR_RETURN(next_epoch_, train_->PlanSteps(window_, position_.epochs + 1));
    }
    return &*next_epoch_;
  }

  void Observe(const Batch& batch, std::span<const float> outputs) override {
    progress_->Add(batch, outputs);
  }

  // Summing the trainers' meters is also the barrier that a save needs.
  absl::StatusOr<bool> AfterSteps(bool ends_window) override {
    if (ends_window && window_->is_last) {
      PS_RETURN_IF_ERROR(EndEpoch());
    } else {
      PS_ASSIGN_OR_RETURN(const Meter all, progress_->SumOverTrainers(
                                               absl::StrCat("finish step ", position_.all_steps)));
      position_.meter = all.sums();
    }
    position_.seconds = progress_->elapsed().count();
    elastic_.Reach(position_);
    PS_RETURN_IF_ERROR(ValidateIfDue());
    return IsComplete();
  }

  absl::Status EndEpoch() {
    PS_ASSIGN_OR_RETURN(const Meter all, progress_->EndEpoch());
    AdvanceEpoch(job_, position_);
    position_.samples += all.samples();
    position_.last_loss = all.MeanLoss();
    position_.meter.clear();
    elastic_.Reach(position_);
    MetricsRecord record{"epoch"};
    record.Set("epoch", position_.epochs);
    Scores::Estimate(all).AddTo(record);
    record.Set("total_samples", position_.samples);
    record.Set("bad_rows", train_->totals().bad_rows);
    PS_RETURN_IF_ERROR(context_.AddTimes(record));
    if (!context_.is_trainer_0()) return absl::OkStatus();
    if (const uint64_t bad = train_->totals().bad_rows; bad > 0 && !train_->is_whole()) {
      context_.runtime.log(
          absl::StrCat("epoch ", position_.epochs, " skipped ", Counted(bad, "bad row")));
    }
    model_.metrics().Add(std::move(record));
    return absl::OkStatus();
  }

  JobSaver::Version Checkpoint() override {
    return {.attachments = model_.MakeAttachments(position_),
            .record = {"checkpoint"},
            .best_epoch = position_.best_epoch};
  }

  std::string DescribeSave(uint64_t version) const override {
    return absl::StrCat(VersionName(version), " after ", DescribeEpochs(position_));
  }

  ElasticEpochs elastic_{context_};
  const Seconds start_ = context_.runtime.clock.Now();
  Seconds read_time_{0};  // Of one window.
  uint64_t tables_epoch_ = 0;
  std::optional<UnsavedWork> unsaved_;
  std::unique_ptr<JobData> train_;
  std::optional<Validator> validator_;
  std::unique_ptr<JobData> test_;  // Null if the job has none.
  std::shared_ptr<DataWindow> window_;
  std::optional<BatchPlan> next_epoch_;      // Set if it has been planned ahead.
  std::optional<ProgressTracker> progress_;  // Set during Train.
};

}  // namespace

absl::StatusOr<TrainResult> TrainEpochs(TrainerContext& context, JobModel& model, bool resume,
                                        const ProgressView& view) {
  return EpochTrainer(context, model).Run(resume, view);
}

}  // namespace parashard
