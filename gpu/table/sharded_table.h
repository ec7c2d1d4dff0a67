#pragma once

#include <vector>

#include "gpu/ranks/pass_ranks.h"
#include "gpu/table/cached_table.h"
#include "gpu/table/key_index.h"

namespace parashard {

// How a sparse table is sharded over the trainers. Each key's row is on the device of one trainer,
// its owner, which the key's logical shard decides. A trainer numbers the keys that it uses by
// ascending hash, which groups them by owner.
struct KeyOwners {
  // All trainers call this, with their keys by ascending hash.
  static absl::StatusOr<KeyOwners> Find(PassRanks& ranks, std::vector<Key> keys,
                                        const Interrupt& interrupt);

  SharedKeys used;
  SharedKeys owned;  // For a single trainer, the same list, and the next two are empty.
  std::vector<uint32_t> owner_ends;  // Where each owner's keys end among the used ones.
  std::vector<uint32_t> at_owner;    // For each used key, its index among its owner's rows.
};

// A trainer's share of a sparse table of a pass, on its device. See KeyOwners.
struct ShardedTable {
  // The rows are unset.
  ShardedTable(const Device& device, const TableSpec& spec, const KeyOwners& owners);

  CachedTable owned;
  KeyIndex index;  // Of the used keys.
  Indexes owner_ends;
  Indexes at_owner;
};

}  // namespace parashard
