#include "worker/trainer.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/communicator.h"
#include "communicator/client/geo_copy.h"
#include "communicator/client/servers.h"
#include "worker/agreement.h"
#include "worker/gpu_training.h"
#include "worker/job_data.h"
#include "worker/job_saver.h"
#include "worker/pass.h"
#include "worker/starting_point.h"

namespace parashard {
namespace {

// The steps from one meeting of the trainers to the next.
struct Stretch {
  uint64_t epoch;
  uint64_t first_step;
  uint64_t end_step;
  std::shared_ptr<const std::vector<SampleRef>> order;  // Of this trainer's samples in the epoch.
};

class Trainer {
 public:
  Trainer(const Runtime& runtime, const Job& job, Membership& membership, TableClient& client,
          Cancellation& cancellation)
      : runtime_(runtime),
        job_(job),
        role_(membership.role()),
        membership_(membership),
        client_(client),
        cancellation_(cancellation) {}

  absl::StatusOr<TrainResult> Run(bool resume, const ProgressView& view) {
    PS_RETURN_IF_ERROR(Prepare(resume));
    Model model(job_.model, data_.schema, threads_);
    PS_RETURN_IF_ERROR(SetUpTables(model.layout()));
    if (at_.epochs < job_.epochs) {
      PS_RETURN_IF_ERROR(Train(model, is_first() ? view : nullptr));
      if (saver_) PS_RETURN_IF_ERROR(saver_->Save(Describe()));
      PS_RETURN_IF_ERROR(membership_.Barrier("save the model"));
    }
    TrainResult result{.samples = at_.samples, .time = Seconds(at_.seconds), .loss = at_.last_loss};
    if (!job_.test.empty()) {
      PS_ASSIGN_OR_RETURN(result.test, Test(model));
    }
    return result;
  }

  std::shared_ptr<const World> world() const { return gpu_ ? gpu_->world() : nullptr; }

 private:
  bool is_first() const { return role_.rank == 0; }
  uint64_t steps_per_epoch() const {
    return (data_.largest_share + job_.batch_size - 1) / job_.batch_size;
  }

  // Changes nothing on the servers. Only trainer 0 connects to them, as its load ends all other
  // sessions.
  absl::Status Prepare(bool resume) {
    PS_RETURN_IF_ERROR(membership_.Join());
    PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job_));
    if (is_first()) {
      PS_RETURN_IF_ERROR(client_.Connect());
      std::unique_ptr<FolderClaim> claim;
      if (!job_.checkpoint.dir.empty()) {
        PS_ASSIGN_OR_RETURN(claim, FolderClaim::Take(runtime_, client_, job_.checkpoint.dir, resume,
                                                     cancellation_));
      }
      PS_RETURN_IF_ERROR(start_.Find(client_, resume));
      if (claim)
        saver_.emplace(runtime_, job_, start_.job_id(), client_, std::move(claim), cancellation_);
    }
    PS_ASSIGN_OR_RETURN(run_id_, AgreeOnJob(membership_, job_, files));
    if (job_.gpu) {
      PS_ASSIGN_OR_RETURN(
          gpu_, GpuTraining::Start(runtime_, membership_, *job_.gpu, threads_, cancellation_));
    }
    PS_RETURN_IF_ERROR(start_.Share(membership_));
    PS_ASSIGN_OR_RETURN(data_, JobData::Load(job_, files, start_.card(), threads_, membership_,
                                             cancellation_, runtime_.log));
    PS_ASSIGN_OR_RETURN(at_, start_.Position(files, data_, role_.trainer_count));
    return absl::OkStatus();
  }

  absl::Status SetUpTables(const ModelLayout& layout) {
    tables_ = layout.Tables(job_.sparse_optimizer, job_.dense_optimizer, job_.seed);
    tables_[ModelLayout::kSparse].admission = job_.admission;
    uint64_t epoch = 0;
    if (is_first()) {
      PS_RETURN_IF_ERROR(start_.SetUpTables(client_, layout, tables_));
      PS_ASSIGN_OR_RETURN(epoch, client_.servers().Epoch());
      if (at_.epochs + at_.steps > 0) {
        runtime_.log(absl::StrCat("resuming after ", Counted(at_.epochs, "epoch"), " and ",
                                  Counted(at_.steps, "step")));
      }
    }
    PS_ASSIGN_OR_RETURN(const auto epochs,
                        membership_.Gather("set up the tables", absl::StrCat(epoch)));
    PS_ASSIGN_OR_RETURN(epoch, client_.servers().Epoch());
    if (absl::StrCat(epoch) != epochs[0])
      return Refused("another run has replaced the servers' tables");
    // A table from a checkpoint has kept its initializer.
    PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> stored, client_.Describe());
    for (const TableInfo& table : stored) {
      const auto own = std::ranges::find(tables_, table.spec.name, &TableSpec::name);
      if (own != tables_.end()) *own = table.spec;
    }
    return absl::OkStatus();
  }

  absl::Status Train(Model& model, const ProgressView& view) {
    ProgressTracker progress(membership_, runtime_.clock,
                             {job_.model.loss, job_.epochs, data_.train_samples, at_.epochs,
                              Seconds(at_.seconds), is_first() ? at_.meter : std::vector<double>()},
                             view);
    Stretch stretch = StretchAt(at_.epochs, at_.steps, nullptr);
    while (true) {
      std::optional<Stretch> next = After(stretch);
      PS_RETURN_IF_ERROR(TrainSteps(model, stretch, next, progress));
      PS_RETURN_IF_ERROR(Meet(progress));
      if (!next) return absl::OkStatus();
      stretch = *std::move(next);
      if (StepsToSave(at_.epochs, at_.steps) != job_.checkpoint.every_steps) continue;
      if (saver_) PS_RETURN_IF_ERROR(saver_->SaveInBackground(Describe()));
      PS_RETURN_IF_ERROR(membership_.Barrier("begin a checkpoint"));
    }
  }

  // Up to the first save after that place.
  uint64_t StepsToSave(uint64_t epoch, uint64_t step) const {
    const uint64_t every = job_.checkpoint.every_steps;
    return every == 0 ? UINT64_MAX : every - (epoch * steps_per_epoch() + step) % every;
  }

  // `order` is the epoch's, or null.
  Stretch StretchAt(uint64_t epoch, uint64_t step,
                    std::shared_ptr<const std::vector<SampleRef>> order) const {
    if (order == nullptr) {
      const uint64_t seed = Mix(Mix(Mix(job_.seed) + epoch) + role_.rank);
      order = std::make_shared<std::vector<SampleRef>>(
          data_.train.Order(job_.shuffle ? std::optional(seed) : std::nullopt));
    }
    const uint64_t count = std::min(steps_per_epoch() - step, StepsToSave(epoch, step));
    return {epoch, step, step + count, std::move(order)};
  }

  std::optional<Stretch> After(const Stretch& last) const {
    if (last.end_step < steps_per_epoch()) return StretchAt(last.epoch, last.end_step, last.order);
    if (last.epoch + 1 == job_.epochs) return std::nullopt;
    return StretchAt(last.epoch + 1, 0, nullptr);
  }

  // This trainer's may end sooner than the stretch.
  PassSamples SamplesOf(const Stretch& stretch) const {
    std::span order = *stretch.order;
    order = order.first(std::min<uint64_t>(order.size(), stretch.end_step * job_.batch_size));
    order = order.subspan(std::min<uint64_t>(order.size(), stretch.first_step * job_.batch_size));
    return {stretch.order, data_.train.blocks, order, job_.batch_size};
  }

  // For the steps up to the next meeting. A geo copy lasts, as it holds the optimizers' state.
  absl::Status StartParameters() {
    if (job_.mode == Mode::kGeo) {
      GeoOptions options{.trainer_count = role_.trainer_count};
      options.k_steps = job_.k_steps.value_or(options.k_steps);
      if (!parameters_) parameters_ = std::make_unique<GeoCopy>(client_, tables_, options);
      return absl::OkStatus();
    }
    const StepGroup group{.id = Mix(Mix(run_id_ + at_.epochs) + at_.steps) | 1,
                          .rank = role_.rank,
                          .trainer_count = role_.trainer_count,
                          .sync = job_.mode == Mode::kSync};
    PS_ASSIGN_OR_RETURN(parameters_,
                        Communicator::Start(client_, tables_,
                                            {.group = group, .max_staleness = job_.max_staleness}));
    return absl::OkStatus();
  }

  // Returns once this trainer's share of them is applied.
  absl::Status TrainSteps(Model& model, const Stretch& stretch, const std::optional<Stretch>& next,
                          ProgressTracker& progress) {
    if (!gpu_) PS_RETURN_IF_ERROR(StartParameters());
    at_.steps = stretch.end_step;
    const PassSamples samples = SamplesOf(stretch);
    const auto observe = [&](const Batch& batch, std::span<const float> outputs) {
      progress.Add(batch, outputs);
    };
    if (gpu_) {
      return gpu_->Train(client_, tables_, model, data_.schema, samples,
                         next ? std::optional(SamplesOf(*next)) : std::nullopt, observe);
    }
    return RunPass(model, *parameters_,
                   {data_.schema, samples.blocks, samples.order, samples.batch_size},
                   Purpose::kTrain, cancellation_, observe);
  }

  // Waits until all trainers have come this far, and takes in their figures.
  absl::Status Meet(ProgressTracker& progress) {
    if (at_.steps < steps_per_epoch()) {
      PS_ASSIGN_OR_RETURN(const Meter all, progress.Meet(absl::StrCat("finish step ", at_.steps)));
      at_.meter = all.sums();
    } else {
      PS_ASSIGN_OR_RETURN(const Meter all, progress.EndEpoch());
      ++at_.epochs;
      at_.steps = 0;
      at_.samples += all.samples();
      at_.last_loss = all.MeanLoss();
      at_.meter.clear();
    }
    at_.seconds = progress.elapsed().count();
    return absl::OkStatus();
  }

  // What a checkpoint holds beside the tables.
  Attachments Describe() const {
    const ModelCard card{job_.model, data_.schema, data_.scaler, at_.epochs, at_.samples};
    return {{ModelCard::kAttachment, card.Encode()},
            {StartingPoint::kProgressAttachment, Pack(at_)}};
  }

  absl::StatusOr<Meter> Test(Model& model) {
    PS_ASSIGN_OR_RETURN(const auto parameters,
                        Communicator::Start(client_, tables_, {.missing = Missing::kZeros}));
    Meter meter(job_.model.loss, Meter::kFine);
    const auto order = data_.test.Order(std::nullopt);
    PS_RETURN_IF_ERROR(RunPass(
        model, *parameters, {data_.schema, data_.test.blocks, order, kScoringBatchSize},
        Purpose::kScore, cancellation_, [&](const Batch& batch, std::span<const float> outputs) {
          meter.Add(outputs, batch.labels, batch.weights);
        }));
    PS_ASSIGN_OR_RETURN(std::vector<double> sums,
                        membership_.Sum("score the test data", meter.sums()));
    return Meter(job_.model.loss, std::move(sums));
  }

  const Runtime& runtime_;
  const Job& job_;
  const Role& role_;
  Membership& membership_;
  TableClient& client_;
  Cancellation& cancellation_;
  const int threads_ = job_.threads.value_or(DefaultThreads());

  StartingPoint start_{runtime_, job_};
  uint64_t run_id_ = 0;
  JobData data_;
  std::vector<TableSpec> tables_;
  std::unique_ptr<Parameters> parameters_;
  std::unique_ptr<GpuTraining> gpu_;  // In its place, with use_ps_gpu.
  proto::TrainingProgressT at_;
  std::optional<JobSaver> saver_;  // Only on trainer 0.
};

}  // namespace

absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role, const Job& job,
                                       bool resume, Cancellation& cancellation,
                                       const ProgressView& view) {
  Membership membership(runtime, role, cancellation);
  absl::StatusOr<TrainResult> result;
  std::shared_ptr<const World> world;  // It ends only when the others have heard of any failure.
  {
    TableClient client(runtime, role.servers, cancellation);
    Trainer trainer(runtime, job, membership, client, cancellation);
    result = trainer.Run(resume, view);
    world = trainer.world();
    // Cancelled, the client goes without a word, so the others hear the cause and not its effect.
    if (!result.ok()) cancellation.Cancel(result.status());
  }
  PS_RETURN_IF_ERROR(membership.Leave(result.ok() ? absl::OkStatus() : cancellation.status()));
  return result;
}

}  // namespace parashard
