#pragma once

// Validated requests for rows, and the functions that do a range of shards of each.

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer.h"
#include "table/index/shards.h"
#include "table/table.h"

namespace parashard {

// Keys in shard order, with a row of `values` for each: to be filled, applied or inserted.
struct RowPart {
  Table* table;
  Buffer keys;
  Buffer values;
  bool averaged = false;
  bool are_weight_deltas = false;
  Buffer counts;  // Empty, or the Counts of each key.
  // Empty, or a RowId for each key, which a pull writes and a push reads. A push that has them
  // knows that its entries are in memory.
  Buffer found;
};

struct PushWork {
  std::vector<RowPart> parts;
  uint64_t samples = 0;
  uint64_t rounding_seed = 0;
};

// These fail only if the spill does, and then leave the work half done.
absl::Status PullRows(std::span<const RowPart> parts, OnMissing on_missing, ShardRange shards);
absl::Status InsertRows(std::span<const RowPart> parts, OnConflict on_conflict, ShardRange shards);
// For these two, the values are whole rows.
absl::Status FetchRows(const RowPart& part, ShardRange shards);
absl::Status WriteRowsBack(const RowPart& part, ShardRange shards);

// Applies `pushes` as one step: each key's gradients and counts are summed in the order given, and
// those of averaged parts divided by the samples of all.
absl::Status ApplyStep(std::span<const PushWork> pushes, ShardRange shards);

}  // namespace parashard
