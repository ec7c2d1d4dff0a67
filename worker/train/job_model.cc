#include "worker/train/job_model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "communicator/communicator.h"
#include "communicator/geo_communicator.h"
#include "worker/context/agreement.h"
#include "worker/context/gather.h"
#include "worker/data/data_checks.h"
#include "worker/train/host_executor.h"

namespace parashard {
namespace {

JobSummary Summarize(const JobConfig& job, const Role& role, const Schema& schema) {
  const auto name_of = [](std::string* out, const Slot& slot) { *out += slot.name; };
  JobSummary summary{
      job.file,
      {{"Model", absl::StrCat(kModelNames[static_cast<size_t>(job.model.type)], ", ",
                              kLossNames[static_cast<size_t>(job.model.loss)], " loss")},
       {"Cluster", absl::StrCat(role.servers.empty() ? "a coordinator's servers"
                                                     : Counted(role.servers.size(), "server"),
                                " and ", Counted(role.trainer_count, "trainer"), ", ",
                                kModeNames[static_cast<size_t>(job.mode)])},
       {"Data", absl::StrJoin(job.train, ", ")},
       {"Sparse", absl::StrJoin(schema.slots, ", ", name_of)},
       {"Dense", absl::StrJoin(schema.dense, ", ")}}};
  std::erase_if(summary.facts, [](const auto& fact) { return fact.second.empty(); });
  for (const auto& [key, value] : job.shared_values) {
    // A command may hold a password, and reports are passed around.
    const bool is_command = key == "data.pipe_command" || key == "data.download_cmd";
    summary.facts.emplace_back(key, is_command ? "(not shown)" : value);
  }
  return summary;
}

}  // namespace

// Only trainer 0 connects to the servers, as its load ends all other sessions.
absl::Status JobModel::Prepare(bool resume) {
  const std::optional<Handover::Point>& point = context_.takeover.point;
  if (context_.is_trainer_0()) {
    PS_RETURN_IF_ERROR(context_.client.Connect());
    if (context_.client.servers().are_followers())
      return Refused("the servers were started with --follow, and are read-only");
    if (!job_.checkpoint.dir.empty()) {
      const ElasticJoin& joined = context_.membership.elastic();
      PS_ASSIGN_OR_RETURN(folder_lock_,
                          FolderLock::Take(context_.runtime, context_.client, job_.checkpoint.dir,
                                           resume, context_.cancellation, FolderLock::kOfJob,
                                           {joined.run, joined.generation}));
    }
    if (!point) PS_RETURN_IF_ERROR(start_.Find(context_.client, resume));
  }
  PS_ASSIGN_OR_RETURN(group_id_, AgreeOnJob(context_.membership, job_, context_.files));
  PS_RETURN_IF_ERROR(context_.membership.Begin());
  if (job_.gpu) {
    PS_ASSIGN_OR_RETURN(gpu_, GpuTraining::Start(context_, *job_.gpu));
  }
  PS_RETURN_IF_ERROR(point ? TakeOver(*point) : start_.Share(context_.membership));
  card_ = start_.card();
  return absl::OkStatus();
}

// Training goes on at the first step that some partition lacks.
absl::Status JobModel::TakeOver(const Handover::Point& point) {
  uint64_t next_step = 0;
  if (context_.is_trainer_0()) {
    PS_ASSIGN_OR_RETURN(const uint64_t epoch, context_.client.servers().Epoch());
    if (epoch != point.tables_epoch) return Refused("the servers no longer hold this job's tables");
    PS_ASSIGN_OR_RETURN(next_step, context_.client.FenceSteps(context_.membership.generation()));
  }
  PS_ASSIGN_OR_RETURN(const auto steps,
                      GatherOne(context_.membership, "find the step to go on from", next_step));
  proto::TrainingProgressT position = point.position;
  if (steps[0] != 0) {
    if (steps[0] < position.all_steps)
      return absl::DataLossError("the servers have lost steps that they acknowledged");
    position.steps += steps[0] - position.all_steps;
    position.all_steps = steps[0];
  }
  start_.TakeOver(std::move(position), point.card);
  return absl::OkStatus();
}

absl::Status JobModel::MakeTrainable() {
  const ModelCard stored = *card_;
  card_->spec = job_.model;
  card_->negative_rate = job_.negative_rate;
  PS_ASSIGN_OR_RETURN(model_, MakeModel(*card_, job_.seed, context_.threads, job_.load_module));
  card_->tensors = model_->tensors();
  const bool has_weights = start_.card() && start_.card()->revision == card_->revision;
  return has_weights ? At("model.module", stored.CheckTensors(card_->tensors)) : absl::OkStatus();
}

absl::Status JobModel::SetUp(const proto::TrainingProgressT& at) {
  PS_ASSIGN_OR_RETURN(group_slot_, FindGroupSlot(job_, card_->schema));
  context_.times.Begin(Activity::kLoading);
  PS_RETURN_IF_ERROR(MakeTrainable());
  PS_RETURN_IF_ERROR(SetUpTables());
  return context_.is_trainer_0() && !metrics_ ? BeginMetricsAndSaves(at) : absl::OkStatus();
}

absl::Status JobModel::MoveToNewestVersion() {
  // A geo copy holds rows of its own. The load tells devices that those they kept are stale.
  parameters_.reset();
  model_.reset();
  steps_ = 0;
  if (context_.is_trainer_0()) PS_RETURN_IF_ERROR(start_.MoveToNewestVersion());
  return start_.Share(context_.membership);
}

absl::Status JobModel::Revert() {
  PS_RETURN_IF_ERROR(MoveToNewestVersion());
  card_ = start_.card();
  return card_ ? SetUp({}) : absl::OkStatus();
}

absl::Status JobModel::SetUpRevision() {
  PS_RETURN_IF_ERROR(MoveToNewestVersion());
  return SetUp({});
}

absl::Status JobModel::Load(const CheckpointReader* checkpoint) {
  parameters_.reset();
  steps_ = 0;
  context_.times.Begin(Activity::kLoading);
  return SetUpTables(checkpoint);
}

absl::Status JobModel::SetUpTables(const CheckpointReader* checkpoint) {
  TableClient& client = context_.client;
  tables_ = card_->Tables(job_.sparse_optimizer, job_.dense_optimizer, job_.seed);
  tables_[ModelLayout::kSparse].admission = job_.admission;
  uint64_t epoch = 0;
  if (context_.is_trainer_0()) {
    if (!context_.takeover.point || checkpoint != nullptr) {
      PS_ASSIGN_OR_RETURN(BatchRows initial, model_->InitialValues());
      PS_RETURN_IF_ERROR(
          start_.SetUpTables(client, *card_, tables_, std::move(initial), checkpoint));
    }
    PS_ASSIGN_OR_RETURN(epoch, client.servers().Epoch());
  } else {
    client.servers().ExpectLoad();
  }
  PS_ASSIGN_OR_RETURN(const auto epochs,
                      context_.membership.Gather("set up the tables", absl::StrCat(epoch)));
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

absl::Status JobModel::BeginMetricsAndSaves(const proto::TrainingProgressT& at) {
  const uint64_t version = start_.resumed() != nullptr ? start_.resumed()->manifest().version : 0;
  const bool takes_over = context_.takeover.point.has_value();
  metrics_.emplace(context_.runtime, job_.report_dir,
                   Summarize(job_, context_.role(), card_->Inputs()),
                   takes_over ? MetricsLog::kKeepAll : version);
  MetricsRecord record{takes_over ? "regroup" : "start"};
  if (start_.resumed() != nullptr) record.Set("from_version", version);
  if (takes_over) {
    record.Set("trainers", context_.role().trainer_count);
  } else {
    record.Set("total_samples",
               at.samples + (at.meter.empty() ? 0 : Meter(job_.model.loss, at.meter).samples()));
  }
  metrics_->Add(std::move(record));
  if (folder_lock_ == nullptr) return absl::OkStatus();
  saver_.emplace(context_, start_.job_id(), *folder_lock_, *metrics_);
  // Only a load ends the save of an earlier trainer 0. The next save removes its draft otherwise.
  if (takes_over) return absl::OkStatus();
  return At("checkpoint.dir", AbandonDrafts(context_.runtime.files, job_.checkpoint.dir));
}

// Returns the parameters for the steps from the job's `step` up to the next safepoint. Geo mode
// keeps its local copy of the rows, which holds the optimizers' state.
absl::StatusOr<Parameters*> JobModel::StartParameters(uint64_t step, bool has_local_dense) {
  const Role& role = context_.role();
  if (job_.mode == Mode::kGeo) {
    GeoOptions options{.trainer_count = role.trainer_count};
    options.k_steps = job_.k_steps.value_or(options.k_steps);
    if (!parameters_)
      parameters_ = std::make_unique<GeoCommunicator>(context_.client, tables_, options);
    return parameters_.get();
  }
  // A new model changes fastest, so stale gradients harm it most.
  constexpr uint64_t kWarmUpSteps = 100;
  group_id_ = Mix(group_id_) | 1;
  const bool numbers_steps = context_.is_resizable && job_.aggregates && !job_.online;
  const StepGroup group{.id = group_id_,
                        .rank = role.rank,
                        .trainer_count = role.trainer_count,
                        .sync = job_.aggregates,
                        .first_step = numbers_steps ? std::optional(step) : std::nullopt,
                        .generation = context_.membership.generation()};
  const CommunicatorOptions options{.group = group,
                                    .max_staleness = job_.max_staleness,
                                    .warm_up_steps = kWarmUpSteps - std::min(steps_, kWarmUpSteps),
                                    // With no staleness, the next rows wait for the push.
                                    .joins_push_and_pull = job_.max_staleness.value_or(0) > 0};
  const std::vector<TableSpec> tables = has_local_dense ? std::vector{sparse_table()} : tables_;
  PS_ASSIGN_OR_RETURN(parameters_, Communicator::Start(context_.client, tables, options));
  return parameters_.get();
}

absl::StatusOr<Pause> JobModel::Train(const BatchPlan& plan, const std::optional<BatchPlan>& next,
                                      const proto::TrainingProgressT& at, BatchObserver observe,
                                      bool is_trial) {
  std::optional<LocalDenseTable> dense;
  std::unique_ptr<StepExecutor> executor;
  if (gpu_) {
    PS_ASSIGN_OR_RETURN(executor, gpu_->BeginPass(tables_, *card_, plan, next));
  } else {
    // A single trainer is the dense table's only writer. One that has taken over after a loss may
    // repeat a step, which only the servers can skip. Geo mode has a copy of its own.
    const bool may_repeat = context_.takeover.point && !context_.takeover.point->is_at_rest;
    const bool has_buffers = tables_.size() > ModelLayout::kBuffers;
    if (context_.role().trainer_count == 1 && !may_repeat && job_.mode != Mode::kGeo &&
        !has_buffers)
      dense.emplace(context_.client, tables_[ModelLayout::kDense]);
    executor = std::make_unique<HostExecutor>(
        *model_, *card_, HostExecutor::Purpose::kTrain, context_,
        [&](uint64_t step) {
          return StartParameters(at.all_steps + step - plan.first_step, dense.has_value());
        },
        dense ? &*dense : nullptr,
        Mix(Mix(job_.seed) + context_.role().rank) + (uint64_t{at.epochs} << 32) + at.windows);
  }
  const auto count_and_observe = [&](const Batch& batch, std::span<const float> outputs) {
    ++steps_;
    observe(batch, outputs);
  };
  const bool may_pause = !is_trial && (!job_.checkpoint.dir.empty() || context_.is_resizable);
  Safepoints* safepoints = may_pause ? &safepoints_ : nullptr;
  absl::StatusOr<Pause> pause =
      RunSteps(context_, *card_, *executor, plan, safepoints, count_and_observe);
  context_.times.Begin(Activity::kWaiting);
  return pause;
}

absl::Status JobModel::Predict(const Dataset& own, BatchObserver observe) {
  PS_ASSIGN_OR_RETURN(const auto parameters, Communicator::Start(context_.client, tables_,
                                                                 {.missing = OnMissing::kZeros}));
  HostExecutor executor(*model_, *card_, HostExecutor::Purpose::kScore, context_,
                        [&](uint64_t) { return parameters.get(); });
  const std::vector<SampleRef> order = own.Order(std::nullopt);
  const BatchPlan plan{.blocks = own.blocks, .order = order, .batch_size = {kScoringBatchSize}};
  return RunSteps(context_, *card_, executor, plan, /*safepoints=*/nullptr, observe).status();
}

absl::Status JobModel::PredictAll(JobData& data, std::shared_ptr<DataWindow> window,
                                  BatchObserver observe) {
  while (true) {
    PS_RETURN_IF_ERROR(Predict(window->own, observe));
    if (std::exchange(window, nullptr)->is_last) return absl::OkStatus();
    PS_ASSIGN_OR_RETURN(window, data.Next());
  }
}

absl::StatusOr<Scores> JobModel::Score(JobData& data, double correction) {
  ScoreAccumulator accumulator(job_.model, group_slot_);
  std::vector<float> corrected;
  const auto add = [&](const Batch& batch, std::span<const float> outputs) {
    corrected.clear();
    for (const float output : outputs) corrected.push_back(output + correction);
    accumulator.Add(batch, corrected);
  };
  PS_ASSIGN_OR_RETURN(std::shared_ptr<DataWindow> first, data.Next());
  PS_RETURN_IF_ERROR(PredictAll(data, std::move(first), add));
  return accumulator.Finish(context_);
}

absl::StatusOr<Scores> JobModel::Test(JobData& data) {
  PS_ASSIGN_OR_RETURN(Scores scores, Score(data, card_->output_correction()));
  if (scores.meter.samples() == 0) return NoSamples(job_, "data.test");
  MetricsRecord record{"test"};
  scores.AddTo(record);
  scores.AddReliabilityTo(record);
  PS_RETURN_IF_ERROR(context_.AddTimes(record));
  if (context_.is_trainer_0()) metrics_->Add(std::move(record));
  return scores;
}

Attachments JobModel::MakeAttachments(const proto::TrainingProgressT& at) const {
  ModelCard card = *card_;
  card.format = job_.read.format.format;
  return {{ModelCard::kAttachment, card.Encode()}, {kProgressAttachment, Pack(at)}};
}

void JobModel::AddTableSize(MetricsRecord& record) const {
  const auto tables =
      context_.client.Describe(WithDeadline(nullptr, context_.runtime.clock, Seconds(2)));
  for (const TableInfo& table : tables.value_or(std::vector<TableInfo>())) {
    if (table.spec.is_dense()) continue;
    record.Set("rows", table.rows);
    if (job_.admission != Admission()) record.Set("candidates", table.candidates);
  }
}

}  // namespace parashard
