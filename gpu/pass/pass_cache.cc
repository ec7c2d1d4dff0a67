#include "gpu/pass/pass_cache.h"

#include <algorithm>
#include <utility>

#include "gpu/pass/faults.h"
#include "table/values.h"

namespace parashard {

using Intent = RoundRequest::Intent;
using kernels::Quad;

PassCache::PassCache(PassRanks& ranks, PassRows rows) : ranks_(ranks), rows_(std::move(rows)) {
  for (size_t table = 0; table < rows_.sparse.size(); ++table) {
    const ShardedTable& sharded = rows_.sparse[table];
    lookup_tables_.push_back(
        {&sharded.index, sharded.owned.spec().dim, rows_.faults.data() + table});
    rates_.push_back(sharded.owned.spec().optimizer.lr);
  }
}

absl::StatusOr<Lookups> PassCache::Locate(std::span<const Feature> features) {
  Lookups lookups;
  PS_ASSIGN_OR_RETURN(lookups.each, Lookup::Locate(device(), lookup_tables_, features));
  has_unchecked_lookups_ = true;
  if (is_alone()) return lookups;

  std::vector<Grouping::Table> tables = UsedTables();
  for (Grouping::Table& table : tables) table.dim = 0;
  std::vector<IdList> lists;
  lists.reserve(features.size());
  for (const Lookup& lookup : lookups.each) lists.push_back({lookup.table(), lookup.indexes()});
  Grouping grouping(device(), std::move(tables), std::move(lists));
  grouping.List();
  grouping.Sort();
  PS_ASSIGN_OR_RETURN(lookups.distinct,
                      DistinctRows::Find(ranks_, rows_, grouping, DistinctRows::Purpose::kLookup));
  PS_RETURN_IF_ERROR(TakeUnknownIds(rows_));
  for (size_t i = 0; i < features.size(); ++i) {
    lookups.first_places.push_back(grouping.first_term(i));
  }
  return lookups;
}

absl::Status PassCache::CheckLookups() {
  PS_RETURN_IF_ERROR(device().Wait());
  has_unchecked_lookups_ = false;
  return TakeLookupFaults(rows_);
}

void PassCache::DeferFaults() {
  if (has_unchecked_lookups_) deferred_.Update(CheckLookups());
}

absl::Status PassCache::Fetch(Lookups& lookups, OnMissing missing, const Interrupt& interrupt) {
  if (is_alone()) {
    for (Lookup& lookup : lookups.each) {
      lookup.SetRows(rows_.sparse[lookup.table()].owned.View(lookup.indexes(), missing));
    }
  } else {
    // If there is nothing but padding, no rows come.
    for (Lookup& lookup : lookups.each) lookup.SetRows({.places = lookup.indexes().data()});
    RoundRequest call = EmptyCall(Intent::kLookup);
    call.missing = missing;
    call.counts = lookups.distinct.counts;
    PS_RETURN_IF_ERROR(RunRound(call, &lookups, interrupt).status());
  }
  Lookup::Pool(device(), lookups.each);
  return device().Recover();
}

RoundRequest PassCache::EmptyCall(Intent intent) const {
  return {.intent = intent,
          .rates = rates_,
          .counts = OwnerCounts(rates_.size(), PassRanks::Numbers(ranks_.count()))};
}

absl::StatusOr<Round> PassCache::RunRound(const RoundRequest& call, Lookups* own,
                                          const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(Round round, Round::Hold(ranks_, call, interrupt));
  absl::Status own_status;
  for (const OnMissing missing : {OnMissing::kInitialValue, OnMissing::kZeros}) {
    const std::optional<RowTraffic> traffic = round.TrafficOf(Intent::kLookup, missing);
    if (!traffic) continue;
    Lookups* const served = missing == call.missing ? own : nullptr;
    const absl::Status status = Serve(*traffic, missing, served, interrupt);
    // A lack of memory concerns only those whose rows have not come.
    if (!absl::IsResourceExhausted(status)) PS_RETURN_IF_ERROR(status);
    if (served != nullptr) own_status = status;
  }
  PS_RETURN_IF_ERROR(own_status);
  return round;
}

absl::Status PassCache::Serve(const RowTraffic& traffic, OnMissing missing, Lookups* own,
                              const Interrupt& interrupt) {
  const size_t tables = rows_.sparse.size();
  std::vector<Exchange::Array> arrays;
  arrays.reserve(tables);
  for (size_t table = 0; table < tables; ++table) {
    arrays.push_back({own != nullptr ? own->distinct.at_owners[table].buffer() : Buffer(),
                      traffic.as_requester[table], traffic.as_owner[table], sizeof(uint32_t)});
  }
  Exchange requests(ranks_, std::exchange(arrays, {}));
  Bodies<kernels::PoolBags> gathers(device());
  for (size_t table = 0; table < tables; ++table) {
    const CachedTable& owned = rows_.sparse[table].owned;
    const Indexes wanted = requests.received<uint32_t>(table);
    const uint32_t count = wanted.size();
    const uint32_t width = PaddedToFour(owned.spec().dim);
    const auto weights = device().Allocate<float>(size_t{count} * width);
    gathers.Add(count, width / 4,
                {.rows = owned.View(wanted, missing),
                 .bags = {.ids = count, .count = count},
                 .width = width,
                 .pooled = weights.data()});
    arrays.push_back({weights.buffer(), traffic.as_owner[table], traffic.as_requester[table],
                      width * sizeof(float)});
  }
  Exchange replies(ranks_, std::move(arrays));
  PS_RETURN_IF_ERROR(ranks_.AgreeOnMemory(interrupt));

  PS_RETURN_IF_ERROR(requests.Start());
  PS_RETURN_IF_ERROR(requests.Finish(interrupt));
  gathers.Launch();
  PS_RETURN_IF_ERROR(replies.Start());
  PS_RETURN_IF_ERROR(replies.Finish(interrupt));
  for (size_t i = 0; own != nullptr && i < own->each.size(); ++i) {
    const size_t table = own->each[i].table();
    const DeviceArray<Quad> weights = replies.received<Quad>(table);
    const Indexes& places = own->distinct.places[table];
    own->each[i].SetRows({weights.data(), kernels::QuadsOf(lookup_tables_[table].dim),
                          places.data() + own->first_places[i]},
                         {weights.buffer(), places.buffer()});
  }
  return absl::OkStatus();
}

absl::StatusOr<Round> PassCache::AwaitAll(const RoundRequest& own, const Interrupt& interrupt) {
  while (true) {
    PS_ASSIGN_OR_RETURN(Round round, RunRound(own, nullptr, interrupt));
    if (round.Find(Intent::kLookup)) continue;
    if (own.intent == Intent::kServeLookups) return round;
    if (round.Find(Intent::kServeLookups)) continue;
    const auto stepping = round.Find(Intent::kStep);
    const auto ending = round.Find(Intent::kEnd);
    if (!stepping || !ending || round.Find(Intent::kLacksMemory)) return round;
    return Invalid("trainer ", *ending, " ends the pass while trainer ", *stepping,
                   " takes a step. If the trainers can run out of data at different times, train "
                   "inside `with optimizer.join():`.");
  }
}

absl::Status PassCache::ServeLookups(const Interrupt& interrupt) {
  return AwaitAll(EmptyCall(Intent::kServeLookups), interrupt).status();
}

absl::StatusOr<WrittenBackRows> PassCache::End(const Interrupt& interrupt) {
  DropStep();
  PS_RETURN_IF_ERROR(AwaitAll(EmptyCall(Intent::kEnd), interrupt).status());
  return WriteBack(interrupt);
}

std::vector<Grouping::Table> PassCache::UsedTables() const {
  std::vector<Grouping::Table> tables;
  tables.reserve(lookup_tables_.size());
  for (const Lookup::Table& table : lookup_tables_) {
    tables.push_back({table.index->keys().size(), table.dim});
  }
  return tables;
}

Grouping PassCache::GroupOwned(std::vector<IdList> lists, Checks checks) const {
  std::vector<Grouping::Table> tables;
  for (const ShardedTable& table : rows_.sparse) {
    const TableSpec& spec = table.owned.spec();
    tables.push_back({table.owned.size(), spec.dim,
                      checks == Checks::kAll ? rows_.faults.data() + tables.size() : nullptr,
                      LargestValue(spec, ValueKind::kGradients)});
  }
  for (size_t index = 0; index < step_.dense_gradients.size(); ++index) {
    const ReplicatedTable& table = rows_.dense[index];
    const auto* gradients = reinterpret_cast<const Quad*>(step_.dense_gradients[index].data());
    lists.push_back({tables.size(), table.indexes(), {.values = gradients}});
    tables.push_back({table.rows().size(), table.rows().spec().dim});
  }
  return {device(), std::move(tables), std::move(lists)};
}

absl::Status PassCache::Prepare(std::vector<IdList> lists,
                                std::vector<DeviceArray<float>> dense_gradients, Checks checks) {
  step_ = {std::move(dense_gradients)};
  absl::Status prepared =
      is_alone() ? PrepareAlone(std::move(lists), checks) : PrepareToSend(std::move(lists));
  if (checks == Checks::kAll) prepared.Update(TakeDeferred());
  if (!prepared.ok()) DropStep();
  return prepared;
}

absl::Status PassCache::PrepareAlone(std::vector<IdList> lists, Checks checks) {
  Grouping& grouping = step_.grouping.emplace(GroupOwned(std::move(lists), checks));
  grouping.List();
  // The device sorts while the host waits only for the lists, so the device is never idle.
  const auto listed = checks == Checks::kAll ? device().RecordEvent() : nullptr;
  grouping.Sort();
  grouping.SumBlocks();
  PS_RETURN_IF_ERROR(device().Recover());
  if (checks != Checks::kAll) return absl::OkStatus();

  PS_RETURN_IF_ERROR(device().Wait(listed));
  const bool may_overflow = TakeMayOverflow(rows_);
  PS_RETURN_IF_ERROR(TakeLookupFaults(rows_));
  if (!may_overflow) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const DistinctRows distinct,
                      DistinctRows::Find(ranks_, rows_, grouping, DistinctRows::Purpose::kStep));
  return TakeSumFaults(device(), rows_, distinct.sums);
}

absl::Status PassCache::PrepareToSend(std::vector<IdList> lists) {
  Grouping grouping(device(), UsedTables(), std::move(lists));
  grouping.List();
  grouping.Sort();
  grouping.SumBlocks();
  PS_ASSIGN_OR_RETURN(step_.distinct,
                      DistinctRows::Find(ranks_, rows_, grouping, DistinctRows::Purpose::kStep));
  absl::Status faults = TakeLookupFaults(rows_);
  faults.Update(TakeSumFaults(device(), rows_, step_.distinct.sums));
  return faults;
}

// An owner adds the trainers' sums in the order of their ranks.
void PassCache::PrepareToReceive(const std::optional<RowTraffic>& traffic) {
  std::vector<IdList> lists;
  if (traffic) {
    const size_t tables = rows_.sparse.size();
    step_.distinct.at_owners.resize(tables);
    step_.distinct.sums.resize(tables);
    std::vector<Exchange::Array> arrays;
    for (size_t table = 0; table < tables; ++table) {
      const auto add = [&](const Buffer& sent, size_t entry_bytes) {
        arrays.push_back(
            {sent, traffic->as_requester[table], traffic->as_owner[table], entry_bytes});
      };
      add(step_.distinct.at_owners[table].buffer(), sizeof(uint32_t));
      add(step_.distinct.sums[table].buffer(),
          kernels::SumQuads(lookup_tables_[table].dim) * sizeof(Quad));
    }
    step_.exchange = std::make_unique<Exchange>(ranks_, std::move(arrays));
    const Exchange& exchange = *step_.exchange;
    for (size_t table = 0; table < tables; ++table) {
      lists.push_back(
          {table,
           exchange.received<uint32_t>(2 * table),
           {.values = exchange.received<Quad>(2 * table + 1).data(), .are_sums = true}});
    }
  }
  step_.grouping = GroupOwned(std::move(lists), Checks::kIfFree);
}

absl::StatusOr<StepAgreement> PassCache::AgreeOnStep(const StepContribution& contribution,
                                                     const Interrupt& interrupt) {
  if (contribution.lacks_memory) DropStep();
  RoundRequest call = EmptyCall(contribution.lacks_memory ? Intent::kLacksMemory : Intent::kStep);
  call.samples = contribution.samples;
  call.can_repeat = contribution.can_repeat;
  if (!contribution.rates.empty()) call.rates = contribution.rates;
  if (!step_.distinct.counts.empty()) call.counts = step_.distinct.counts;
  PS_ASSIGN_OR_RETURN(const Round round, AwaitAll(call, interrupt));

  StepAgreement agreement{
      .lacks_memory = round.Find(Intent::kLacksMemory).has_value(),
      .can_repeat = std::ranges::all_of(round.calls(), &RoundRequest::can_repeat)};
  for (const RoundRequest& one : round.calls()) agreement.samples += one.samples;
  rates_ = round.calls()[0].rates;
  if (!is_alone() && !agreement.lacks_memory) {
    PrepareToReceive(round.TrafficOf(Intent::kStep));
    const absl::Status agreed = ranks_.AgreeOnMemory(interrupt);
    agreement.lacks_memory = absl::IsResourceExhausted(agreed);
    if (!agreement.lacks_memory) PS_RETURN_IF_ERROR(agreed);
  }
  if (agreement.lacks_memory) DropStep();
  return agreement;
}

absl::Status PassCache::Send() {
  if (!step_.exchange || std::exchange(step_.is_sent, true)) return absl::OkStatus();
  return step_.exchange->Start();
}

absl::Status PassCache::Step(float sparse_scale, float dense_scale, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(Send());
  PendingStep step = std::exchange(step_, {});
  if (!step.grouping) return absl::OkStatus();
  if (!is_alone()) {
    if (step.exchange) PS_RETURN_IF_ERROR(step.exchange->Finish(interrupt));
    step.grouping->List();
    step.grouping->Sort();
    step.grouping->SumBlocks();
    for (const DeviceArray<float>& gradients : step.dense_gradients) {
      PS_RETURN_IF_ERROR(ranks_.Sum(gradients, interrupt));
    }
  }
  std::vector<kernels::Update> updates;
  updates.reserve(step.grouping->table_count());
  for (size_t table = 0; table < rows_.sparse.size(); ++table) {
    updates.push_back(
        rows_.sparse[table].owned.Update(step.grouping->runs(table), sparse_scale, rates_[table]));
  }
  for (size_t index = 0; index < step.dense_gradients.size(); ++index) {
    const CachedTable& rows = rows_.dense[index].rows();
    updates.push_back(
        rows.Update(step.grouping->runs(updates.size()), dense_scale, rows.spec().optimizer.lr));
  }
  LaunchUpdates(device(), updates);
  return device().status();
}

}  // namespace parashard
