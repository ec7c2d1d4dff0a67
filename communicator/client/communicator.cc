#include "communicator/client/communicator.h"

#include <utility>

namespace parashard {

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Start(TableClient& client,
                                                                  std::vector<TableSpec> tables,
                                                                  CommunicatorOptions options) {
  if (options.max_staleness && !options.group) return Invalid("max_staleness needs a step group");
  if (options.group && options.group->sync) {
    // Sync is staleness 0, with steps that are neither merged nor overtaken.
    options.max_staleness = 0;
    options.queue_steps = 1;
    options.pushes_in_flight = 1;
  }
  if (!options.max_staleness) options.group.reset();
  if (options.group) PS_RETURN_IF_ERROR(client.BeginSteps(*options.group));
  return std::unique_ptr<Communicator>(new Communicator(client, std::move(tables), options));
}

Communicator::Communicator(TableClient& client, std::vector<TableSpec> tables,
                           CommunicatorOptions options)
    : client_(client), tables_(std::move(tables)), options_(options), thread_([this] { Run(); }) {}

Communicator::~Communicator() {
  const std::lock_guard lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
}

absl::Status Communicator::Request(std::shared_ptr<const BatchKeys> keys) {
  if (keys->size() != tables_.size()) return Invalid("a batch must have keys for every table");
  const std::lock_guard lock(state_->mutex);
  state_->requested.push_back(std::move(keys));
  state_->changed.notify_all();
  ++untaken_;
  return state_->failure;
}

absl::StatusOr<BatchRows> Communicator::Take() {
  if (untaken_ == 0) return Refused("no batch has been requested");
  --untaken_;
  {
    std::unique_lock lock(state_->mutex);
    state_->changed.wait(lock, [&] { return !state_->failure.ok() || !state_->pulling.empty(); });
    PS_RETURN_IF_ERROR(state_->failure);
    taken_ = std::move(state_->pulling.front());
    state_->pulling.pop_front();
  }
  BatchRows rows(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    rows[table].resize((*taken_->keys)[table].size() * tables_[table].dim);
  }
  PS_RETURN_IF_ERROR(taken_->pull->Collect({rows.begin(), rows.end()}));
  return rows;
}

absl::Status Communicator::Update(BatchRows gradients, BatchCounts counts, uint32_t samples) {
  if (!taken_ || gradients.size() != tables_.size()) {
    return Invalid("an update must follow a batch, with gradients for every table");
  }
  counts.resize(tables_.size());
  size_t bytes = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    // Checked here, so that the error comes from the step that caused it.
    PS_RETURN_IF_ERROR(CheckValues(tables_[table], ValueKind::kGradients, (*taken_->keys)[table],
                                   gradients[table]));
    PS_RETURN_IF_ERROR(CheckCounts(tables_[table], (*taken_->keys)[table], counts[table]));
    bytes += gradients[table].size() * sizeof(float);
  }
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.changed.wait(lock, [&] {
    return !state.failure.ok() || state.queued.empty() ||
           (state.queued.size() < options_.queue_steps &&
            state.queued_bytes + bytes <= options_.queue_bytes);
  });
  state.queued.push_back(
      {*std::exchange(taken_, std::nullopt), std::move(gradients), std::move(counts), samples});
  state.queued_bytes += bytes;
  state.changed.notify_all();
  return state.failure;
}

absl::Status Communicator::Finish() {
  {
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    state.changed.wait(lock, [&] {
      return !state.failure.ok() || (state.queued.empty() && state.pushes_in_flight == 0);
    });
    PS_RETURN_IF_ERROR(state.failure);
  }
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
    state.changed.wait(lock,
                       [&] { return state.stopping || can_push() || !state.requested.empty(); });
    if (state.stopping || !state.failure.ok()) return;
    absl::Status status;
    // Pushes go first, so that the pulls behind them see their effect.
    if (can_push()) {
      std::vector<Step> steps = std::exchange(state.queued, {});
      state.queued_bytes = 0;
      ++state.pushes_in_flight;
      state.changed.notify_all();
      lock.unlock();
      status = SendPush(steps);
    } else {
      auto keys = std::move(state.requested.front());
      state.requested.pop_front();
      lock.unlock();
      status = SendPull(std::move(keys));
    }
    lock.lock();
    state.Fail(status);
  }
}

absl::Status Communicator::SendPull(std::shared_ptr<const BatchKeys> keys) {
  std::vector<TableKeys> batches;
  batches.reserve(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    batches.emplace_back(tables_[table], (*keys)[table]);
  }
  PullOptions options{.missing = options_.missing};
  if (const uint64_t step = pulls_sent_++; options_.group && step > *options_.max_staleness) {
    options.group = options_.group->id;
    options.min_steps = step - *options_.max_staleness;
  }
  PS_ASSIGN_OR_RETURN(auto pull, client_.StartPull(std::move(batches), options));
  const std::lock_guard lock(state_->mutex);
  std::erase_if(state_->sent, [](const auto& entry) { return entry.expired(); });
  state_->sent.push_back(pull);
  state_->pulling.push_back({std::move(keys), std::move(pull)});
  state_->changed.notify_all();
  return absl::OkStatus();
}

absl::Status Communicator::SendPush(const std::vector<Step>& steps) {
  std::vector<TableGradients> batches;
  BatchRows merged(tables_.size());
  BatchCounts counts(tables_.size());
  for (size_t table = 0; table < tables_.size(); ++table) {
    const bool averaged = tables_[table].is_dense();
    if (steps.size() == 1) {
      batches.push_back({steps[0].lookup.pull->batches()[table], steps[0].gradients[table],
                         averaged, steps[0].counts[table]});
      continue;
    }
    // The client sums the gradients of repeated keys.
    std::vector<Key> keys;
    for (const Step& step : steps) {
      const std::vector<Key>& step_keys = (*step.lookup.keys)[table];
      keys.insert(keys.end(), step_keys.begin(), step_keys.end());
      merged[table].insert(merged[table].end(), step.gradients[table].begin(),
                           step.gradients[table].end());
      counts[table].insert(counts[table].end(), step.counts[table].begin(),
                           step.counts[table].end());
      counts[table].resize(keys.size(), kOneShow);
    }
    batches.push_back({TableKeys(tables_[table], keys), merged[table], averaged, counts[table]});
  }
  PushOptions options{
      .samples = 0, .group = options_.group ? options_.group->id : 0, .steps = steps.size()};
  for (const Step& step : steps) options.samples += step.samples;
  const auto on_done = [state = state_](const absl::Status& status) {
    const std::lock_guard lock(state->mutex);
    --state->pushes_in_flight;
    state->Fail(status);
    state->changed.notify_all();
  };
  return client_.StartPush(batches, options, on_done).status();
}

}  // namespace parashard
