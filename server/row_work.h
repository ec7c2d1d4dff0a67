#pragma once

// Checked requests for rows, and how a lane does its share of each.

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer.h"
#include "table/shards.h"
#include "table/table.h"

namespace parashard {

// Keys in shard order, with a row of `values` for each: to be filled, applied or inserted.
struct RowPart {
  Table* table;
  Buffer keys;
  Buffer values;
  bool averaged = false;
};

struct PushWork {
  std::vector<RowPart> parts;
  uint64_t samples = 0;
};

size_t BytesOf(std::span<const RowPart> parts);

void PullRows(std::span<const RowPart> parts, Missing missing, ShardRange shards);
void InsertRows(std::span<const RowPart> parts, ShardRange shards);

// Applies `pushes` as one step: each key's gradients are summed in the order given, and those
// of averaged parts divided by the samples of all.
void ApplyStep(std::span<const PushWork> pushes, ShardRange shards);

}  // namespace parashard
