#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/cached_table.h"
#include "gpu/key_index.h"
#include "gpu/pass_ranks.h"

namespace parashard {

// A sparse table of a pass. Each key's row is on the device of one trainer, its owner, by shard. A
// trainer numbers the keys that it uses itself in the order of their hashes, so by owner.
//
// For a call that takes `Traffic`, all trainers must know how many rows each names at each owner.
class SpreadTable {
 public:
  using Numbers = PassRanks::Numbers;
  using Traffic = std::vector<Numbers>;  // [trainer][owner]

  // All trainers call this, with their keys by ascending hash.
  static absl::StatusOr<SpreadTable> Make(PassRanks& ranks, const TableSpec& spec,
                                          const std::vector<Key>& keys, const Interrupt& interrupt);

  const KeyIndex& index() const { return index_; }
  CachedTable& owned() { return owned_; }

  // How many of the ascending `indexes` each owner has.
  absl::StatusOr<Numbers> CountByOwner(const Indexes& indexes) const;

  // Gives the weights of the ascending `indexes`, and serves the others. `missing` is by trainer.
  absl::StatusOr<DeviceArray<float>> Fetch(const Indexes& indexes, const Traffic& traffic,
                                           const std::vector<Missing>& missing,
                                           const Interrupt& interrupt);
  // Sends `sums` to their owners, and steps this one's rows by all trainers' in rank order.
  absl::Status Step(const RowSums& sums, const Traffic& traffic, float scale, double lr,
                    const Interrupt& interrupt);

 private:
  SpreadTable(PassRanks& ranks, KeyIndex index, CachedTable owned)
      : ranks_(&ranks), index_(std::move(index)), owned_(std::move(owned)) {}

  Numbers Incoming(const Traffic& traffic) const;
  // Gives the owned rows that the trainers name, one trainer after another.
  absl::StatusOr<Indexes> SendIndexes(const Indexes& indexes, const Traffic& traffic,
                                      const Interrupt& interrupt);

  PassRanks* ranks_;
  KeyIndex index_;
  CachedTable owned_;
  Indexes owner_ends_;  // Where each owner's keys end among this trainer's.
  Indexes at_owner_;    // For each of this trainer's keys, its index among its owner's rows.
};

}  // namespace parashard
