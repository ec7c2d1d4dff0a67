#include "gpu/table/sharded_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "table/index/shard_order.h"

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

absl::StatusOr<KeyOwners> KeyOwners::Find(PassRanks& ranks, std::vector<Key> keys,
                                          const Interrupt& interrupt) {
  const auto used = std::make_shared<const std::vector<Key>>(std::move(keys));
  KeyOwners owners{used, used};
  if (ranks.count() == 1) return owners;
  std::vector<Numbers> lists;
  for (uint32_t owner = 0; owner < ranks.count(); ++owner) {
    const ShardRange shards = ShardRange().Piece(owner, ranks.count());
    owners.owner_ends.push_back(FindShardStart(*used, shards.end));
    lists.emplace_back(used->data() + FindShardStart(*used, shards.begin),
                       used->data() + owners.owner_ends.back());
  }
  PS_ASSIGN_OR_RETURN(lists, ranks.Swap(std::move(lists), interrupt));
  owners.owned = std::make_shared<const std::vector<Key>>(Union(lists));
  for (Numbers& list : lists) Number(list, *owners.owned);
  PS_ASSIGN_OR_RETURN(lists, ranks.Swap(std::move(lists), interrupt));
  for (const Numbers& list : lists) {
    owners.at_owner.insert(owners.at_owner.end(), list.begin(), list.end());
  }
  return owners;
}

ShardedTable::ShardedTable(const Device& device, const TableSpec& spec, const KeyOwners& owners)
    : owned(device, spec, owners.owned),
      index(device, *owners.used,
            owners.used == owners.owned ? owned.uploaded_keys() : device.Upload(*owners.used)),
      owner_ends(device.Upload(owners.owner_ends)),
      at_owner(device.Upload(owners.at_owner)) {}

}  // namespace parashard
