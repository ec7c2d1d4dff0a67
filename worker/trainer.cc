#include "worker/trainer.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "common/text.h"
#include "communicator/client/communicator.h"
#include "communicator/cluster/membership.h"
#include "model/model.h"
#include "worker/agreement.h"
#include "worker/job_data.h"
#include "worker/pass.h"
#include "worker/saving.h"

namespace parashard {
namespace {

class Trainer {
 public:
  Trainer(const Runtime& runtime, const Job& job, Membership& membership, TableClient& client,
          const Cancellation& cancellation)
      : runtime_(runtime),
        job_(job),
        role_(membership.role()),
        membership_(membership),
        client_(client),
        cancellation_(cancellation) {}

  absl::StatusOr<TrainResult> Run(const ProgressView& view) {
    PS_RETURN_IF_ERROR(Prepare());
    Model model(job_.model, data_.schema, threads_);
    tables_ = model.layout().Tables(job_.sparse_optimizer, job_.dense_optimizer, job_.seed);
    if (is_first()) PS_RETURN_IF_ERROR(CreateTables(model.layout()));
    PS_RETURN_IF_ERROR(membership_.Barrier("create the tables"));

    PS_ASSIGN_OR_RETURN(TrainResult result, Train(model, is_first() ? view : nullptr));
    if (is_first() && !job_.checkpoint_dir.empty()) {
      const ModelCard card{job_.model, data_.schema, data_.scaler, job_.epochs, result.samples};
      PS_RETURN_IF_ERROR(SaveModel(client_, runtime_.files, job_.checkpoint_dir, card));
    }
    PS_RETURN_IF_ERROR(membership_.Barrier("save the model"));
    if (!job_.test.empty()) {
      PS_ASSIGN_OR_RETURN(result.test, Test(model));
    }
    return result;
  }

 private:
  bool is_first() const { return role_.rank == 0; }

  // Changes nothing on the servers.
  absl::Status Prepare() {
    PS_RETURN_IF_ERROR(membership_.Join());
    PS_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Find(job_));
    PS_RETURN_IF_ERROR(client_.Connect());
    if (is_first()) PS_RETURN_IF_ERROR(CheckFreshStart());
    PS_ASSIGN_OR_RETURN(run_id_, AgreeOnJob(membership_, job_, files));
    PS_ASSIGN_OR_RETURN(
        data_, JobData::Load(job_, files, threads_, membership_, cancellation_, runtime_.log));
    return absl::OkStatus();
  }

  absl::Status CheckFreshStart() {
    PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client_.Describe());
    if (!tables.empty()) {
      return Refused("the servers already hold a model (the table ", Quoted(tables[0].spec.name),
                     " has ", Counted(tables[0].rows, "row"),
                     "). To train a new one, start them again.");
    }
    if (job_.checkpoint_dir.empty()) return absl::OkStatus();
    PS_ASSIGN_OR_RETURN(claim_, FolderClaim::Take(client_, runtime_.files, job_.checkpoint_dir));
    return absl::OkStatus();
  }

  absl::Status CreateTables(const ModelLayout& layout) {
    for (const TableSpec& table : tables_) PS_RETURN_IF_ERROR(client_.CreateTable(table));
    return client_.InsertIfAbsent(tables_[ModelLayout::kDense], layout.DenseKeys(),
                                  layout.InitialDense(job_.seed));
  }

  absl::StatusOr<TrainResult> Train(Model& model, const ProgressView& view) {
    ProgressTracker progress(membership_, runtime_.clock,
                             {job_.model.loss, job_.epochs, data_.train_samples}, view);
    TrainResult result;
    for (uint32_t epoch = 0; epoch < job_.epochs; ++epoch) {
      PS_RETURN_IF_ERROR(TrainEpoch(model, epoch, progress));
      PS_ASSIGN_OR_RETURN(const Meter all, progress.EndEpoch());
      result.samples += all.samples();
      result.loss = all.MeanLoss();
      result.time = progress.elapsed();
    }
    return result;
  }

  absl::Status TrainEpoch(Model& model, uint32_t epoch, ProgressTracker& progress) {
    const StepGroup group{.id = Mix(run_id_ + epoch) | 1,
                          .rank = role_.rank,
                          .trainer_count = role_.trainer_count,
                          .sync = job_.mode == Mode::kSync};
    PS_ASSIGN_OR_RETURN(const auto parameters,
                        Communicator::Start(client_, tables_,
                                            {.group = group, .max_staleness = job_.max_staleness}));
    const uint64_t seed = Mix(Mix(Mix(job_.seed) + epoch) + role_.rank);
    const auto order = data_.train.Order(job_.shuffle ? std::optional(seed) : std::nullopt);
    return RunPass(
        model, *parameters, {data_.schema, data_.train.blocks, order, job_.batch_size},
        Purpose::kTrain, cancellation_,
        [&](const Batch& batch, std::span<const float> outputs) { progress.Add(batch, outputs); });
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
  const Cancellation& cancellation_;
  const int threads_ = job_.threads.value_or(DefaultThreads());
  uint64_t run_id_ = 0;
  std::unique_ptr<FolderClaim> claim_;
  JobData data_;
  std::vector<TableSpec> tables_;
};

}  // namespace

absl::StatusOr<TrainResult> RunTrainer(const Runtime& runtime, const Role& role, const Job& job,
                                       Cancellation& cancellation, const ProgressView& view) {
  Membership membership(runtime, role, cancellation);
  absl::StatusOr<TrainResult> result;
  {
    TableClient client(runtime, role.servers, cancellation);
    result = Trainer(runtime, job, membership, client, cancellation).Run(view);
    // Cancelled, the client goes without a word, so the others hear the cause and not its effect.
    if (!result.ok()) cancellation.Cancel(result.status());
  }
  PS_RETURN_IF_ERROR(membership.Leave(result.ok() ? absl::OkStatus() : cancellation.status()));
  return result;
}

}  // namespace parashard
