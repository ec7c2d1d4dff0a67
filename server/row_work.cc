#include "server/row_work.h"

#include <algorithm>
#include <utility>

#include "table/key_set.h"
#include "table/row_ops.h"
#include "table/shard_order.h"

namespace parashard {
namespace {

struct Rows {
  std::span<const Key> keys;
  std::span<float> values;
  std::span<RowId> found;
};

Rows RowsIn(const RowPart& part, ShardRange shards) {
  const std::span<const Key> keys = part.keys.As<Key>();
  const size_t first = FindShardStart(keys, shards.begin);
  const size_t count = FindShardStart(keys, shards.end) - first;
  const size_t dim = part.table->spec().dim;
  const std::span<RowId> found = part.found.As<RowId>();
  return {keys.subspan(first, count), part.values.As<float>().subspan(first * dim, count * dim),
          found.empty() ? found : found.subspan(first, count)};
}

void PushSum(Table& table, std::span<const Rows> terms, float scale) {
  const size_t dim = table.spec().dim;
  size_t total = 0;
  for (const Rows& term : terms) total += term.keys.size();
  KeySet distinct(total);
  const Buffer room = Buffer::Allocate<float>(total * dim);
  const std::span<float> sums = room.As<float>();
  for (const Rows& term : terms) {
    for (size_t i = 0; i < term.keys.size(); ++i) {
      const size_t known = distinct.size();
      const size_t place = distinct.Add(term.keys[i]);
      if (place == known) {
        CopyRow(&term.values[i * dim], dim, &sums[place * dim]);
      } else {
        AddToRow(&term.values[i * dim], dim, &sums[place * dim]);
      }
    }
  }
  const std::vector<Key> keys = std::move(distinct).TakeKeys();
  table.Push(keys, sums.first(keys.size() * dim), scale);
}

}  // namespace

void Extent::Add(std::span<const RowPart> parts) {
  // Whatever its width, a row costs a trip to memory.
  constexpr size_t kRowCost = 64;
  for (const RowPart& part : parts) {
    const std::span<const Key> keys = part.keys.As<Key>();
    if (keys.empty()) continue;
    shards = {std::min(shards.begin, ShardOf(keys.front())),
              std::max(shards.end, ShardOf(keys.back()) + 1)};
    bytes += std::max(part.values.size(), keys.size() * kRowCost);
  }
}

void PullRows(std::span<const RowPart> parts, Missing missing, ShardRange shards) {
  for (const RowPart& part : parts) {
    const Rows rows = RowsIn(part, shards);
    part.table->Pull(rows.keys, missing, rows.values, rows.found);
  }
}

void InsertRows(std::span<const RowPart> parts, ShardRange shards) {
  for (const RowPart& part : parts) {
    const Rows rows = RowsIn(part, shards);
    part.table->InsertIfAbsent(rows.keys, rows.values);
  }
}

void ApplyStep(std::span<const PushWork> pushes, ShardRange shards) {
  struct Terms {
    Table* table;
    bool averaged;
    std::vector<Rows> rows;
  };
  std::vector<Terms> by_table;
  uint64_t samples = 0;
  for (const PushWork& push : pushes) {
    samples += push.samples;
    for (const RowPart& part : push.parts) {
      auto terms = std::ranges::find(by_table, part.table, &Terms::table);
      if (terms == by_table.end()) terms = by_table.insert(terms, {part.table, part.averaged});
      terms->rows.push_back(RowsIn(part, shards));
    }
  }
  for (const Terms& terms : by_table) {
    const float scale = terms.averaged ? 1.0F / std::max<uint64_t>(samples, 1) : 1.0F;
    if (pushes.size() == 1) {
      for (const Rows& rows : terms.rows)
        terms.table->Push(rows.keys, rows.values, scale, rows.found);
    } else {
      PushSum(*terms.table, terms.rows, scale);
    }
  }
}

}  // namespace parashard
