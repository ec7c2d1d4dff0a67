#include "communicator/communicator.h"

#include <algorithm>
#include <utility>

#include "communicator/client/servers.h"
#include "communicator/transport/cork.h"

namespace parashard {
namespace {

// Makes the plans that are missing from `plans`. Tables that have the same keys share one.
std::vector<TableKeys> PlanKeys(std::span<const TableSpec> tables, const BatchKeys& keys,
                                const KeyPlans& plans = {}) {
  std::vector<TableKeys> batches;
  batches.reserve(tables.size());
  for (size_t table = 0; table < tables.size(); ++table) {
    if (table < plans.size() && plans[table] != nullptr) {
      batches.emplace_back(tables[table], plans[table]);
      continue;
    }
    size_t same = 0;
    while (same < table && keys[same] != keys[table]) ++same;
    batches.push_back(same < table ? TableKeys(tables[table], batches[same].order)
                                   : TableKeys(tables[table], keys[table]));
  }
  return batches;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Start(TableClient& client,
                                                                  std::vector<TableSpec> tables,
                                                                  CommunicatorOptions options) {
  if (options.max_staleness && !options.group) return Invalid("max_staleness needs a step group");
  if (options.group && options.group->sync) {
    // The servers hold one push of each trainer, and sum those into one step.
    options.max_staleness = options.max_staleness.value_or(0);
    options.queue_steps = std::clamp<size_t>(*options.max_staleness, 1, options.queue_steps);
    options.most_merged = 1;
    options.pushes_in_flight = 1;
  }
  if (!options.max_staleness) options.group.reset();
  if (options.group) PS_RETURN_IF_ERROR(client.BeginSteps(*options.group));
  return std::unique_ptr<Communicator>(new Communicator(client, std::move(tables), options));
}

Communicator::Communicator(TableClient& client, std::vector<TableSpec> tables,
                           CommunicatorOptions options)
    : client_(client),
      tables_(std::move(tables)),
      options_(options),
      meter_(*client.servers().runtime().metrics),
      thread_([this] { Run(); }) {}

Communicator::~Communicator() {
  const std::lock_guard lock(state_->mutex);
  state_->stopping = true;
  state_->has_work.notify_one();
}

absl::Status Communicator::Request(std::shared_ptr<const BatchKeys> keys, uint64_t step) {
  return RequestPlanned(std::move(keys), {}, step);
}

absl::Status Communicator::RequestPlanned(std::shared_ptr<const BatchKeys> keys,
                                          const KeyPlans& plans, uint64_t step) {
  if (keys->size() != tables_.size()) return Invalid("a batch must have keys for every table");
  const std::lock_guard lock(state_->mutex);
  state_->requested.push_back({std::move(keys), plans, step});
  state_->has_work.notify_one();
  ++untaken_;
  return state_->failure;
}

absl::StatusOr<BatchRows> Communicator::Take(const Interrupt& interrupt) {
  if (untaken_ == 0) return Refused("no batch has been requested");
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (!state.queued.empty()) state.has_work.notify_one();
  PS_RETURN_IF_ERROR(Await(
      state.changed, lock, [&] { return !state.failure.ok() || !state.pulling.empty(); },
      interrupt));
  PS_RETURN_IF_ERROR(state.failure);
  taken_ = state.pulling.front();
  lock.unlock();
  BatchRows rows(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    rows[table].resize((*taken_.keys)[table].size() * tables_[table].dim);
  }
  PS_RETURN_IF_ERROR(taken_.pull->Collect({rows.begin(), rows.end()}, interrupt));
  lock.lock();
  state.pulling.pop_front();
  --untaken_;
  return rows;
}

absl::Status Communicator::Update(BatchUpdate update, const Interrupt& interrupt) {
  // Checked here, so that the error comes from the step that caused it.
  PS_RETURN_IF_ERROR(update.Check(tables_));
  size_t bytes = 0;
  for (const std::vector<float>& rows : update.gradients) bytes += rows.size() * sizeof(float);
  State& state = *state_;
  constexpr size_t kQueueBytes = 256 << 20;
  const auto fits = [&] {
    return !state.failure.ok() || state.queued.empty() ||
           (state.queued.size() < options_.queue_steps &&
            state.queued_bytes + bytes <= kQueueBytes);
  };
  std::unique_lock lock(state.mutex);
  PS_RETURN_IF_ERROR(Await(state.changed, lock, fits, interrupt));
  PS_RETURN_IF_ERROR(state.failure);
  auto pull = update.keys == taken_.keys ? taken_.pull : nullptr;
  meter_.CountStep(update.samples);
  meter_.SetStaleness(state.unapplied_steps++);
  state.queued.push_back({std::move(update), std::move(pull), bytes});
  state.queued_bytes += bytes;
  meter_.SetQueued(state.queued.size());
  if (!options_.joins_push_and_pull) state.has_work.notify_one();
  return absl::OkStatus();
}

absl::Status Communicator::Flush(const Interrupt& interrupt) {
  State& state = *state_;
  const auto is_idle = [&] {
    return !state.failure.ok() || (state.queued.empty() && state.pushes_in_flight == 0);
  };
  std::unique_lock lock(state.mutex);
  state.has_work.notify_one();
  PS_RETURN_IF_ERROR(Await(state.changed, lock, is_idle, interrupt));
  return state.failure;
}

absl::Status Communicator::Finish() {
  PS_RETURN_IF_ERROR(Flush(nullptr));
  return options_.group ? client_.EndSteps(options_.group->id) : absl::OkStatus();
}

void Communicator::State::Fail(const absl::Status& status) {
  if (status.ok()) return;
  failure.Update(status);
  // A pull may be waiting on a server for the very step that has failed.
  for (const std::weak_ptr<PendingPull>& entry : sent) {
    if (const auto pull = entry.lock()) pull->Abandon(status);
  }
  changed.notify_all();
}

void Communicator::Run() {
  State& state = *state_;
  const auto can_push = [&] {
    return !state.queued.empty() && state.pushes_in_flight < options_.pushes_in_flight;
  };
  std::unique_lock lock(state.mutex);
  while (true) {
    state.has_work.wait(lock,
                        [&] { return state.stopping || can_push() || !state.requested.empty(); });
    if (state.stopping || !state.failure.ok()) return;
    // Pushes go first, so that the pulls behind them see their effect.
    std::optional<Cork> together;
    if (can_push()) {
      if (options_.joins_push_and_pull) together.emplace();
      SendNextPush(lock);
    }
    if (!can_push() && !state.requested.empty() && state.failure.ok()) SendNextPull(lock);
    lock.unlock();
    together.reset();
    lock.lock();
  }
}

void Communicator::SendNextPush(std::unique_lock<std::mutex>& lock) {
  State& state = *state_;
  std::vector<Step> steps;
  for (; !state.queued.empty() && steps.size() < options_.most_merged; state.queued.pop_front())
    state.queued_bytes -= steps.emplace_back(std::move(state.queued.front())).bytes;
  ++state.pushes_in_flight;
  meter_.SetQueued(state.queued.size());
  state.changed.notify_all();
  lock.unlock();
  const absl::Status status = SendPush(steps);
  steps.clear();
  lock.lock();
  state.Fail(status);
}

void Communicator::SendNextPull(std::unique_lock<std::mutex>& lock) {
  Lookup lookup = std::move(state_->requested.front());
  state_->requested.pop_front();
  lock.unlock();
  const absl::Status status = SendPull(std::move(lookup));
  lock.lock();
  state_->Fail(status);
}

absl::Status Communicator::SendPull(Lookup lookup) {
  std::vector<TableKeys> batches = PlanKeys(tables_, *lookup.keys, lookup.plans);
  PullOptions options{.missing = options_.missing};
  const uint64_t staleness =
      lookup.step < options_.warm_up_steps ? 0 : options_.max_staleness.value_or(0);
  if (options_.group && lookup.step > staleness) {
    options.group = options_.group->id;
    options.min_steps = lookup.step - staleness;
  }
  PS_ASSIGN_OR_RETURN(lookup.pull, client_.StartPull(std::move(batches), options));
  const std::lock_guard lock(state_->mutex);
  std::erase_if(state_->sent, [](const auto& entry) { return entry.expired(); });
  state_->sent.push_back(lookup.pull);
  state_->pulling.push_back(std::move(lookup));
  state_->changed.notify_all();
  return absl::OkStatus();
}

absl::Status Communicator::SendPush(const std::vector<Step>& steps) {
  // Several steps are joined end to end, and the client sums the gradients of repeated keys.
  BatchUpdate merged;
  if (steps.size() > 1) {
    BatchKeys keys(tables_.size());
    merged.gradients.resize(tables_.size());
    merged.counts.resize(tables_.size());
    const auto append = [](auto& all, const auto& more) {
      all.insert(all.end(), more.begin(), more.end());
    };
    for (size_t table = 0; table < tables_.size(); ++table) {
      for (const Step& step : steps) {
        append(keys[table], (*step.update.keys)[table]);
        append(merged.gradients[table], step.update.gradients[table]);
        append(merged.counts[table], step.update.CountsOf(table));
        merged.counts[table].resize(keys[table].size(), kOneShow);
      }
    }
    merged.keys = std::make_shared<const BatchKeys>(std::move(keys));
  }
  const BatchUpdate& update = steps.size() > 1 ? merged : steps[0].update;
  const std::vector<TableKeys> keys = steps.size() == 1 && steps[0].pull != nullptr
                                          ? steps[0].pull->batches()
                                          : PlanKeys(tables_, *update.keys);
  std::vector<TableGradients> batches;
  batches.reserve(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    batches.push_back({keys[table], update.gradients[table],
                       /*averaged=*/tables_[table].is_dense(), update.CountsOf(table)});
  }
  PushOptions options{
      .samples = 0, .group = options_.group ? options_.group->id : 0, .steps = steps.size()};
  for (const Step& step : steps) options.samples += step.update.samples;
  const auto on_done = [state = state_, count = steps.size()](const absl::Status& status) {
    const std::lock_guard lock(state->mutex);
    --state->pushes_in_flight;
    state->unapplied_steps -= count;
    state->Fail(status);
    if (!state->queued.empty()) state->has_work.notify_one();
    state->changed.notify_all();
  };
  return client_.StartPush(batches, options, on_done).status();
}

}  // namespace parashard
