#include "worker/epochs.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/signals.h"
#include "common/text.h"
#include "worker/data_checks.h"
#include "worker/gather.h"
#include "worker/progress_log.h"
#include "worker/schedule.h"
#include "worker/unsaved_work.h"

namespace parashard {
namespace {

// The steps from one meeting of the trainers to the next, within a portion.
struct Stretch {
  PassSamples samples() const {
    PassSamples part = all;
    part.first_step = first_step;
    part.end_step = end_step;
    return part;
  }
  bool ends_portion() const { return end_step >= all.end_step; }

  PassSamples all;
  uint64_t first_step;
  uint64_t end_step;
};

// What the trainers decide at a meeting.
struct Plan {
  uint64_t steps = UINT64_MAX;  // The most until the next one.
  bool saves = false;
  bool stops = false;
};

class EpochTrainer {
 public:
  EpochTrainer(Team& team, Learner& learner) : team_(team), job_(team.job), learner_(learner) {}

  absl::StatusOr<TrainResult> Run(bool resume, const ProgressView& view) {
    PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job_));
    PS_RETURN_IF_ERROR(learner_.Prepare(resume, files));
    PS_RETURN_IF_ERROR(Load(files));
    const DataFacts data{portion_->digest, train_->window_bytes()};
    PS_ASSIGN_OR_RETURN(at_, learner_.start().Position(files, data, team_.role().trainer_count));
    PS_RETURN_IF_ERROR(learner_.SetUp(at_));
    if (team_.is_first() && at_.epochs + at_.windows + at_.steps > 0) {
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
    PS_RETURN_IF_ERROR(team_.cancellation.status().ok() && trained == StoppedBy(SIGTERM)
                           ? absl::OkStatus()
                           : trained);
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
    if (meets_often()) plan_.steps = kFirstSteps;
    // Before the clock starts, as a global shuffle is part of loading.
    PS_ASSIGN_OR_RETURN(Stretch stretch, FirstStretch(at_.epochs, at_.steps));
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
      const uint64_t steps = stretch.end_step - stretch.first_step;
      const Seconds start = progress.elapsed();
      at_.all_steps += steps;
      at_.steps = stretch.end_step;
      PS_ASSIGN_OR_RETURN(const std::optional<Stretch> next, Foresee(stretch));
      PS_RETURN_IF_ERROR(learner_.Train(
          stretch.samples(), next ? std::optional(next->samples()) : std::nullopt, observe));
      PS_RETURN_IF_ERROR(Meet(progress, stretch.ends_portion()));
      if (at_.epochs == job_.epochs) return absl::OkStatus();
      PS_RETURN_IF_ERROR(AgreeOnPlan(steps, progress.elapsed() - start));
      if (plan_.saves) PS_RETURN_IF_ERROR(BeginCheckpoint());
      stretch = next ? StretchFrom(next->all, next->first_step) : Stretch();
      if (next) continue;
      PS_RETURN_IF_ERROR(NextPortion());
      PS_ASSIGN_OR_RETURN(stretch, FirstStretch(at_.epochs, 0));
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
  uint64_t StepsToSave() const {
    const uint64_t every = job_.checkpoint.every_steps;
    return every == 0 ? UINT64_MAX : every - at_.all_steps % every;
  }

  Stretch StretchFrom(PassSamples all, uint64_t step) const {
    const uint64_t left = all.end_step - std::min(step, all.end_step);
    return {std::move(all), step, step + std::min({left, StepsToSave(), plan_.steps})};
  }

  absl::StatusOr<Stretch> FirstStretch(uint64_t epoch, uint64_t step) {
    const bool as_in_format_1 = epoch == at_.epochs && !at_.spreads_samples;
    PS_ASSIGN_OR_RETURN(PassSamples all, train_->Arrange(portion_, epoch, as_in_format_1));
    return StretchFrom(std::move(all), step);
  }

  // The stretch after `last`, if its samples are in memory.
  absl::StatusOr<std::optional<Stretch>> Foresee(const Stretch& last) {
    if (!last.ends_portion()) return StretchFrom(last.all, last.end_step);
    if (!train_->is_whole() || at_.epochs + 1 == job_.epochs) return std::nullopt;
    return FirstStretch(at_.epochs + 1, 0);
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

  // A job can save only at a meeting. On GPUs, though, each would cost the loading of a pass.
  bool meets_often() const { return !job_.checkpoint.dir.empty() && !job_.gpu; }

  // The last stretch had `steps`, and took `time`. Trainer 0's plan counts, but any may stop the
  // job.
  absl::Status AgreeOnPlan(uint64_t steps, Seconds time) {
    if (job_.checkpoint.dir.empty()) return absl::OkStatus();
    if (meets_often())
      plan_.steps = StepsToNextMeeting(plan_.steps, steps, time, team_.role().trainer_count);
    const bool is_due = StepsToSave() == job_.checkpoint.every_steps ||
                        (team_.is_first() && learner_.saver()->is_due());
    plan_.saves = steps > 0 && is_due;
    plan_.stops = team_.termination.is_requested();
    PS_ASSIGN_OR_RETURN(const std::vector<Plan> plans,
                        GatherFigures(team_.membership, "plan the next steps", plan_));
    plan_ = plans[0];
    return std::ranges::any_of(plans, &Plan::stops) ? StoppedBy(SIGTERM) : absl::OkStatus();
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

  static constexpr uint64_t kFirstSteps = 8;

  Team& team_;
  const Job& job_;
  Learner& learner_;
  std::unique_ptr<JobData> train_;
  std::unique_ptr<JobData> test_;  // Null if the job has none.
  std::shared_ptr<Portion> portion_;
  proto::TrainingProgressT at_;
  Plan plan_;
};

}  // namespace

absl::StatusOr<TrainResult> TrainEpochs(Team& team, Learner& learner, bool resume,
                                        const ProgressView& view) {
  return EpochTrainer(team, learner).Run(resume, view);
}

}  // namespace parashard
