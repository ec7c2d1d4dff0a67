#include "worker/train/learner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "communicator/communicator.h"
#include "communicator/geo_communicator.h"
#include "worker/context/agreement.h"
#include "worker/data/data_checks.h"

namespace parashard {
namespace {

JobSummary Summarize(const JobConfig& job, const Role& role, const Schema& schema) {
  const auto name_of = [](std::string* out, const Slot& slot) { *out += slot.name; };
  JobSummary summary{
      job.file,
      {{"Model", absl::StrCat(kModelNames[static_cast<size_t>(job.model.type)], ", ",
                              kLossNames[static_cast<size_t>(job.model.loss)], " loss")},
       {"Cluster", absl::StrCat(Counted(role.servers.size(), "server"), " and ",
                                Counted(role.trainer_count, "trainer"), ", ",
                                kModeNames[static_cast<size_t>(job.mode)])},
       {"Data", absl::StrJoin(job.train, ", ")},
       {"Sparse", absl::StrJoin(schema.slots, ", ", name_of)},
       {"Dense", absl::StrJoin(schema.dense, ", ")}}};
  std::erase_if(summary.facts, [](const auto& fact) { return fact.second.empty(); });
  return summary;
}

// Calls `observe` with the labels and outputs in the data's own unit, which metrics are given in.
void ObserveUnscaled(const LabelScaler& scaler, const Batch& batch, std::span<const float> outputs,
                     BatchObserver observe) {
  if (scaler.is_identity()) return observe(batch, outputs);
  Batch unscaled = batch;
  scaler.RestoreLabels(unscaled.labels);
  std::vector<float> scores(outputs.begin(), outputs.end());
  for (float& score : scores) score = scaler.RestoreOutput(score);
  observe(unscaled, scores);
}

}  // namespace

// Only trainer 0 connects to the servers, as its load ends all other sessions.
absl::Status Learner::Prepare(bool resume, const JobFiles& files) {
  if (team_.is_first()) {
    PS_RETURN_IF_ERROR(team_.client.Connect());
    if (team_.client.servers().are_followers())
      return Refused("the servers were started with --follow, and are read-only");
    if (!job_.checkpoint.dir.empty()) {
      PS_ASSIGN_OR_RETURN(
          claim_, FolderClaim::Take(team_.runtime, team_.client, job_.checkpoint.dir, resume,
                                    team_.cancellation));
    }
    PS_RETURN_IF_ERROR(start_.Find(team_.client, resume));
  }
  PS_ASSIGN_OR_RETURN(group_id_, AgreeOnJob(team_.membership, job_, files));
  if (job_.gpu) {
    PS_ASSIGN_OR_RETURN(gpu_, GpuTraining::Start(team_, *job_.gpu));
  }
  PS_RETURN_IF_ERROR(start_.Share(team_.membership));
  card_ = start_.card();
  return absl::OkStatus();
}

absl::Status Learner::SetUp(const proto::TrainingProgressT& at) {
  PS_ASSIGN_OR_RETURN(group_slot_, FindGroupSlot(job_, card_->schema));
  team_.times.Begin(Activity::kLoading);
  model_.emplace(job_.model, card_->schema, team_.threads);
  PS_RETURN_IF_ERROR(SetUpTables());
  return team_.is_first() && !metrics_ ? BeginRecords(at) : absl::OkStatus();
}

absl::Status Learner::GoBack() {
  // A geo copy holds rows of its own. The load tells devices that those they kept are stale.
  parameters_.reset();
  model_.reset();
  steps_ = 0;
  if (team_.is_first()) PS_RETURN_IF_ERROR(start_.MoveToNewestVersion());
  PS_RETURN_IF_ERROR(start_.Share(team_.membership));
  card_ = start_.card();
  return card_ ? SetUp({}) : absl::OkStatus();
}

absl::Status Learner::Load(const CheckpointReader* checkpoint) {
  parameters_.reset();
  steps_ = 0;
  team_.times.Begin(Activity::kLoading);
  return SetUpTables(checkpoint);
}

absl::Status Learner::SetUpTables(const CheckpointReader* checkpoint) {
  TableClient& client = team_.client;
  tables_ = model_->layout().Tables(job_.sparse_optimizer, job_.dense_optimizer, job_.seed,
                                    card_->initial_range);
  tables_[ModelLayout::kSparse].admission = job_.admission;
  uint64_t epoch = 0;
  if (team_.is_first()) {
    PS_RETURN_IF_ERROR(start_.SetUpTables(client, *card_, tables_, checkpoint));
    PS_ASSIGN_OR_RETURN(epoch, client.servers().Epoch());
  } else {
    client.servers().ExpectLoad();
  }
  PS_ASSIGN_OR_RETURN(const auto epochs,
                      team_.membership.Gather("set up the tables", absl::StrCat(epoch)));
  PS_ASSIGN_OR_RETURN(epoch, client.servers().Epoch());
  if (absl::StrCat(epoch) != epochs[0])
    return Refused("another run has replaced the servers' tables");
  // A table from a checkpoint has kept its initializer.
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> stored, client.Describe());
  for (const TableInfo& table : stored) {
    const auto own = std::ranges::find(tables_, table.spec.name, &TableSpec::name);
    if (own != tables_.end()) *own = table.spec;
  }
  return absl::OkStatus();
}

absl::Status Learner::BeginRecords(const proto::TrainingProgressT& at) {
  const proto::ManifestT* resumed = start_.resumed();
  metrics_.emplace(team_.runtime, job_.report_dir, Summarize(job_, team_.role(), card_->schema),
                   resumed != nullptr ? resumed->version : 0);
  MetricsRecord record{"start"};
  if (resumed != nullptr) record.Set("from_version", resumed->version);
  record.Set("total_samples",
             at.samples + (at.meter.empty() ? 0 : Meter(job_.model.loss, at.meter).samples()));
  metrics_->Add(std::move(record));
  if (claim_ == nullptr) return absl::OkStatus();
  saver_.emplace(team_, start_.job_id(), *claim_, *metrics_);
  // The load has ended any save of an earlier run.
  return At("checkpoint.dir", RemoveDrafts(team_.runtime.files, job_.checkpoint.dir));
}

// For the steps up to the next safepoint. A geo copy lasts, as it holds the optimizers' state.
absl::Status Learner::StartParameters() {
  const Role& role = team_.role();
  if (job_.mode == Mode::kGeo) {
    GeoOptions options{.trainer_count = role.trainer_count};
    options.k_steps = job_.k_steps.value_or(options.k_steps);
    if (!parameters_)
      parameters_ = std::make_unique<GeoCommunicator>(team_.client, tables_, options);
    return absl::OkStatus();
  }
  // A new model changes fastest, so stale gradients harm it most.
  constexpr uint64_t kWarmUpSteps = 100;
  group_id_ = Mix(group_id_) | 1;
  const StepGroup group{.id = group_id_,
                        .rank = role.rank,
                        .trainer_count = role.trainer_count,
                        .sync = job_.aggregates};
  const CommunicatorOptions options{.group = group,
                                    .max_staleness = job_.max_staleness,
                                    .warm_up_steps = kWarmUpSteps - std::min(steps_, kWarmUpSteps)};
  PS_ASSIGN_OR_RETURN(parameters_, Communicator::Start(team_.client, tables_, options));
  return absl::OkStatus();
}

absl::StatusOr<Pause> Learner::Train(const BatchPlan& samples, const std::optional<BatchPlan>& next,
                                     BatchObserver observe) {
  const auto unscale = [&](const Batch& batch, std::span<const float> outputs) {
    ObserveUnscaled(card_->label_scaler, batch, outputs, observe);
  };
  const auto take = [&](const BatchPlan& part) {
    PS_RETURN_IF_ERROR(StartParameters());
    steps_ += part.steps();
    return RunBatches(*model_, *parameters_, *card_, part, Purpose::kTrain, team_.cancellation,
                      team_.times, unscale);
  };
  absl::StatusOr<Pause> pause =
      gpu_ ? gpu_->Train(tables_, *model_, card_->schema, samples, next, safepoints_, unscale)
           : safepoints_.Run(samples, take);
  team_.times.Begin(Activity::kWaiting);
  return pause;
}

absl::Status Learner::Predict(const Dataset& own, BatchObserver observe) {
  const auto unscale = [&](const Batch& batch, std::span<const float> outputs) {
    ObserveUnscaled(card_->label_scaler, batch, outputs, observe);
  };
  PS_ASSIGN_OR_RETURN(const auto parameters,
                      Communicator::Start(team_.client, tables_, {.missing = OnMissing::kZeros}));
  const std::vector<SampleRef> order = own.Order(std::nullopt);
  const BatchPlan samples{.blocks = own.blocks, .order = order, .batch_size = {kScoringBatchSize}};
  return RunBatches(*model_, *parameters, *card_, samples, Purpose::kScore, team_.cancellation,
                    team_.times, unscale);
}

absl::StatusOr<Scores> Learner::Score(JobData& data, std::shared_ptr<Portion> first) {
  Scorekeeper scores(job_.model.loss, group_slot_);
  const auto add = [&](const Batch& batch, std::span<const float> outputs) {
    scores.Add(batch, outputs);
  };
  for (std::shared_ptr<Portion> portion = std::move(first);;) {
    PS_RETURN_IF_ERROR(Predict(portion->own, add));
    if (std::exchange(portion, nullptr)->is_last) return scores.Finish(team_);
    PS_ASSIGN_OR_RETURN(portion, data.Next());
  }
}

absl::StatusOr<Scores> Learner::Test(JobData& data) {
  PS_ASSIGN_OR_RETURN(std::shared_ptr<Portion> first, data.Next());
  PS_ASSIGN_OR_RETURN(Scores scores, Score(data, std::move(first)));
  if (scores.meter.samples() == 0) return NoSamples(job_, "data.test");
  MetricsRecord record{"test"};
  scores.AddTo(record);
  PS_RETURN_IF_ERROR(team_.AddTimes(record));
  if (team_.is_first()) metrics_->Add(std::move(record));
  return scores;
}

Attachments Learner::Describe(const proto::TrainingProgressT& at) const {
  ModelCard card = *card_;
  card.format = job_.read.format.format;
  return {{ModelCard::kAttachment, card.Encode()}, {kProgressAttachment, Pack(at)}};
}

void Learner::AddTableSize(MetricsRecord& record) const {
  const auto tables = team_.client.Describe(WithDeadline(nullptr, team_.runtime.clock, Seconds(2)));
  for (const TableInfo& table : tables.value_or(std::vector<TableInfo>())) {
    if (table.spec.is_dense()) continue;
    record.Set("rows", table.rows);
    if (job_.admission != Admission()) record.Set("candidates", table.candidates);
  }
}

}  // namespace parashard
