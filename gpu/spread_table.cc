#include "gpu/spread_table.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "table/shard_order.h"

namespace parashard {
namespace {

using Numbers = PassRanks::Numbers;

std::vector<Key> Union(std::span<const Numbers> lists) {
  if (lists.size() == 1) return lists[0];
  std::vector<Key> all;
  std::ranges::set_union(Union(lists.first(lists.size() / 2)),
                         Union(lists.subspan(lists.size() / 2)), std::back_inserter(all), {}, Mix,
                         Mix);
  return all;
}

// Replaces each of `keys` by its index in `all`, which has them in the same order.
void Number(Numbers& keys, const std::vector<Key>& all) {
  size_t index = 0;
  for (uint64_t& key : keys) {
    while (all[index] != key) ++index;
    key = index;
  }
}

}  // namespace

absl::StatusOr<SpreadTable> SpreadTable::Make(PassRanks& ranks, const TableSpec& spec,
                                              const std::vector<Key>& keys,
                                              const Interrupt& interrupt) {
  const Device& device = ranks.device();
  if (ranks.count() == 1) {
    return SpreadTable(ranks, KeyIndex(device, keys), CachedTable(device, spec, keys));
  }
  std::vector<uint32_t> ends;
  std::vector<Numbers> lists;
  for (uint32_t owner = 0; owner < ranks.count(); ++owner) {
    const ShardRange shards = ShardRange().Piece(owner, ranks.count());
    ends.push_back(FindShardStart(keys, shards.end));
    lists.emplace_back(keys.data() + FindShardStart(keys, shards.begin), keys.data() + ends.back());
  }
  PS_ASSIGN_OR_RETURN(lists, ranks.Swap(std::move(lists), interrupt));
  const std::vector<Key> owned = Union(lists);
  for (Numbers& list : lists) Number(list, owned);
  PS_ASSIGN_OR_RETURN(lists, ranks.Swap(std::move(lists), interrupt));
  std::vector<uint32_t> at_owner;
  for (const Numbers& list : lists) at_owner.insert(at_owner.end(), list.begin(), list.end());

  SpreadTable table(ranks, KeyIndex(device, keys), CachedTable(device, spec, owned));
  table.owner_ends_ = device.Upload(ends);
  table.at_owner_ = device.Upload(at_owner);
  return table;
}

absl::StatusOr<Numbers> SpreadTable::CountByOwner(const Indexes& indexes) const {
  if (ranks_->count() == 1) return Numbers{indexes.size()};
  if (indexes.size() == 0) return Numbers(ranks_->count());
  const Device& device = ranks_->device();
  const Indexes below = device.Allocate<uint32_t>(ranks_->count());
  Launch(device, below.size(), 1,
         kernels::CountBelow{indexes.data(), static_cast<uint32_t>(indexes.size()),
                             owner_ends_.data(), below.data()});
  PS_ASSIGN_OR_RETURN(const std::vector<uint32_t> ends, device.Download(below));
  Numbers counts(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), counts.begin());
  return counts;
}

Numbers SpreadTable::Incoming(const Traffic& traffic) const {
  Numbers counts;
  for (const Numbers& trainer : traffic) counts.push_back(trainer[ranks_->rank()]);
  return counts;
}

absl::StatusOr<Indexes> SpreadTable::SendIndexes(const Indexes& indexes, const Traffic& traffic,
                                                 const Interrupt& interrupt) {
  if (ranks_->count() == 1) return indexes;
  const Indexes sent = ranks_->device().Allocate<uint32_t>(indexes.size());
  Launch(ranks_->device(), indexes.size(), 1,
         kernels::TakeValues{at_owner_.data(), indexes.data(), sent.data()});
  return ranks_->Swap(sent, traffic[ranks_->rank()], Incoming(traffic), 1, interrupt);
}

absl::StatusOr<DeviceArray<float>> SpreadTable::Fetch(const Indexes& indexes,
                                                      const Traffic& traffic,
                                                      const std::vector<Missing>& missing,
                                                      const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(const Indexes wanted, SendIndexes(indexes, traffic, interrupt));
  const size_t dim = owned_.spec().dim;
  const auto weights = ranks_->device().Allocate<float>(wanted.size() * dim);
  const Numbers incoming = Incoming(traffic);
  size_t first = 0;
  for (size_t trainer = 0; trainer < incoming.size(); first += incoming[trainer++]) {
    owned_.Gather(wanted.Slice(first, incoming[trainer]), missing[trainer],
                  weights.Slice(first * dim, incoming[trainer] * dim));
  }
  return ranks_->Swap(weights, incoming, traffic[ranks_->rank()], dim, interrupt);
}

absl::Status SpreadTable::Step(const RowSums& sums, const Traffic& traffic, float scale, double lr,
                               const Interrupt& interrupt) {
  const uint32_t dim = owned_.spec().dim;
  RowSums own = sums;
  if (ranks_->count() > 1) {
    PS_ASSIGN_OR_RETURN(own.indexes, SendIndexes(sums.indexes, traffic, interrupt));
    PS_ASSIGN_OR_RETURN(own.sums,
                        ranks_->Swap(sums.sums, traffic[ranks_->rank()], Incoming(traffic),
                                     kernels::SumSize(dim), interrupt));
    PS_ASSIGN_OR_RETURN(own, SumRepeats(ranks_->device(), own, dim, owned_.size()));
  }
  owned_.Step(own, scale, lr);
  return ranks_->device().status();
}

}  // namespace parashard
