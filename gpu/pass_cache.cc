#include "gpu/pass_cache.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/text.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<PassCache>> PassCache::Begin(PassRanks& ranks, TableClient& client,
                                                            std::span<const PassTable> tables,
                                                            const KeyPlan& plan, uint64_t end_step,
                                                            const Interrupt& interrupt) {
  std::unique_ptr<PassCache> cache(new PassCache(ranks));
  std::vector<CachedTable*> rows;
  for (size_t index = 0; index < tables.size(); ++index) {
    const TableSpec& spec = tables[index].spec;
    if (spec.is_dense()) {
      PS_ASSIGN_OR_RETURN(CopiedTable table, CopiedTable::Make(ranks, spec));
      rows.push_back(&cache->dense_.emplace_back(std::move(table)).rows());
    } else {
      PS_ASSIGN_OR_RETURN(
          SpreadTable table,
          SpreadTable::Make(ranks, spec, plan.KeysBefore(index, end_step), interrupt));
      rows.push_back(&cache->sparse_.emplace_back(std::move(table)).owned());
    }
  }
  PS_RETURN_IF_ERROR(ranks.Agree(
      At("cannot make room for the pass (see gpu_memory)", ranks.device().status()), interrupt));
  PS_ASSIGN_OR_RETURN(cache->loan_, RowLoan::Take(ranks, client, std::move(rows), interrupt));
  return cache;
}

absl::StatusOr<Lookup> PassCache::Locate(size_t table, const DeviceArray<Key>& ids,
                                         std::optional<Key> padding) {
  absl::StatusOr<Indexes> indexes = sparse_[table].index().Locate(ids, padding);
  if (!indexes.ok()) return At("table " + Quoted(spec(table).name), indexes.status());
  return Lookup{*std::move(indexes)};
}

absl::StatusOr<RowSums> PassCache::Sum(size_t table, Lookup& lookup, const kernels::Terms& terms) {
  if (!lookup.grouping) {
    PS_ASSIGN_OR_RETURN(lookup.grouping, Grouping::Of(device(), lookup.indexes,
                                                      sparse_[table].index().keys().size()));
  }
  return SumTerms(device(), *lookup.grouping, terms);
}

absl::StatusOr<RowSums> PassCache::Merge(size_t table, std::span<const RowSums> parts) {
  if (parts.empty()) return RowSums();
  const DeviceArray<Key>& keys = sparse_[table].index().keys();
  PS_ASSIGN_OR_RETURN(RowSums sums, SumAcross(device(), parts, spec(table).dim, keys.size()));
  PS_RETURN_IF_ERROR(CheckSums(device(), spec(table), keys, sums));
  return sums;
}

absl::Status PassCache::Fetch(size_t table, Lookup& lookup, Missing missing,
                              const Interrupt& interrupt) {
  SpreadTable& spread = sparse_[table];
  if (ranks_.count() == 1 && missing == Missing::kInitialValue) {
    lookup.rows = spread.owned().View(lookup.indexes);
    return absl::OkStatus();
  }
  PS_ASSIGN_OR_RETURN(lookup.grouping,
                      Grouping::Of(device(), lookup.indexes, spread.index().keys().size(),
                                   Grouping::Inverse::kMake));
  Call call = Blank(Intent::kLookup);
  call.missing = missing;
  PS_ASSIGN_OR_RETURN(call.counts[table], spread.CountByOwner(lookup.grouping->distinct));
  PS_ASSIGN_OR_RETURN(lookup.fetched, Round(call, table, lookup.grouping->distinct, interrupt));
  lookup.rows = {lookup.fetched.data(), spec(table).dim, lookup.grouping->group_of.data()};
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PassCache::Meet(StepShare share, const Interrupt& interrupt) {
  Call call = Blank(Intent::kStep);
  call.samples = share.samples;
  if (!share.rates.empty()) call.rates = std::move(share.rates);
  sums_ = std::move(share.sums);
  sums_.resize(sparse_.size());
  for (size_t table = 0; table < sparse_.size(); ++table) {
    PS_ASSIGN_OR_RETURN(call.counts[table], sparse_[table].CountByOwner(sums_[table].indexes));
  }
  PS_RETURN_IF_ERROR(AwaitAll(call, interrupt));
  uint64_t samples = 0;
  for (const Call& one : calls_) samples += one.samples;
  return samples;
}

absl::Status PassCache::Step(float scale, const Interrupt& interrupt) {
  const std::vector<RowSums> sums = std::exchange(sums_, {});
  for (size_t table = 0; table < sums.size(); ++table) {
    const auto traffic = TrafficOf(table, Intent::kStep);
    if (!traffic) continue;
    PS_RETURN_IF_ERROR(
        sparse_[table].Step(sums[table], *traffic, scale, calls_[0].rates[table], interrupt));
  }
  return absl::OkStatus();
}

absl::Status PassCache::End(const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(AwaitAll(Blank(Intent::kEnd), interrupt));
  return loan_->Return(interrupt);
}

PassCache::Call PassCache::Blank(Intent intent) {
  Call call{intent};
  for (size_t table = 0; table < sparse_.size(); ++table) {
    call.rates.push_back(spec(table).optimizer.lr);
    call.counts.emplace_back(ranks_.count());
  }
  return call;
}

absl::StatusOr<DeviceArray<float>> PassCache::Round(const Call& own, size_t table,
                                                    const Indexes& wanted,
                                                    const Interrupt& interrupt) {
  PassRanks::Numbers words = {static_cast<uint64_t>(own.intent), static_cast<uint64_t>(own.missing),
                              own.samples};
  for (size_t index = 0; index < sparse_.size(); ++index) {
    words.push_back(std::bit_cast<uint64_t>(own.rates[index]));
    words.insert(words.end(), own.counts[index].begin(), own.counts[index].end());
  }
  PS_ASSIGN_OR_RETURN(const auto all, ranks_.Gather(words, interrupt));
  calls_.clear();
  std::vector<Missing> missing;
  for (const PassRanks::Numbers& said : all) {
    Call& call = calls_.emplace_back(
        Call{static_cast<Intent>(said[0]), static_cast<Missing>(said[1]), said[2]});
    missing.push_back(call.missing);
    for (auto word = said.begin() + 3; word != said.end(); word += 1 + ranks_.count()) {
      call.rates.push_back(std::bit_cast<double>(*word));
      call.counts.emplace_back(word + 1, word + 1 + ranks_.count());
    }
  }
  DeviceArray<float> weights;
  for (size_t index = 0; index < sparse_.size(); ++index) {
    const auto traffic = TrafficOf(index, Intent::kLookup);
    if (!traffic) continue;
    PS_ASSIGN_OR_RETURN(
        const auto fetched,
        sparse_[index].Fetch(index == table ? wanted : Indexes(), *traffic, missing, interrupt));
    if (index == table) weights = fetched;
  }
  return weights;
}

absl::Status PassCache::AwaitAll(const Call& own, const Interrupt& interrupt) {
  const auto first_with = [&](Intent intent) -> size_t {
    return std::ranges::find(calls_, intent, &Call::intent) - calls_.begin();
  };
  const auto has = [&](Intent intent) { return first_with(intent) < calls_.size(); };
  do {
    PS_RETURN_IF_ERROR(Round(own, 0, Indexes(), interrupt).status());
  } while (has(Intent::kLookup) || (own.intent != Intent::kRest && has(Intent::kRest)));
  if (own.intent == Intent::kRest || !has(Intent::kStep) || !has(Intent::kEnd))
    return absl::OkStatus();
  return Invalid("trainer ", first_with(Intent::kEnd), " ends the pass while trainer ",
                 first_with(Intent::kStep),
                 " takes a step. If the trainers can run out of data at different times, train "
                 "inside `with optimizer.join():`.");
}

std::optional<SpreadTable::Traffic> PassCache::TrafficOf(size_t table, Intent intent) const {
  const PassRanks::Numbers none(ranks_.count());
  SpreadTable::Traffic traffic;
  for (const Call& call : calls_)
    traffic.push_back(call.intent == intent ? call.counts[table] : none);
  if (std::cmp_equal(std::ranges::count(traffic, none), traffic.size())) return std::nullopt;
  return traffic;
}

}  // namespace parashard
