#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "table/index/shard_order.h"
#include "table/index/shards.h"
#include "table/spec.h"

namespace parashard {

// A batch of one table's keys, deduplicated and sorted by shard, so that each server's keys are one
// range. A pull and the push that follows can share it.
struct TableKeys {
  // `spec` must outlive this.
  TableKeys(const TableSpec& spec, std::span<const Key> keys)
      : spec(&spec), order(std::make_shared<const ShardOrder>(keys)) {}
  TableKeys(const TableSpec& spec, std::shared_ptr<const ShardOrder> order)
      : spec(&spec), order(std::move(order)) {}

  const TableSpec* spec;
  std::shared_ptr<const ShardOrder> order;
};

// The distinct keys [first, first + count) of batches[batch]: what one frame carries.
struct Slice {
  size_t batch;
  size_t first;
  size_t count;
};

// The keys of `batches` that lie in `shards`, split so that no frame of keys or rows is larger
// than `frame_bytes`, unless one row is.
std::vector<Slice> SliceKeys(std::span<const TableKeys> batches, ShardRange shards,
                             size_t frame_bytes);

}  // namespace parashard
