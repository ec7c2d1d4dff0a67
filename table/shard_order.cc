#include "table/shard_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "table/key_set.h"
#include "table/row_ops.h"

namespace parashard {

ShardOrder::ShardOrder(std::span<const Key> keys)
    : places_(keys.size()), shard_starts_(kShardCount + 1) {
  KeySet set(keys.size());
  std::ranges::transform(keys, places_.begin(), [&](Key key) { return set.Add(key); });
  const std::vector<Key> distinct = std::move(set).TakeKeys();

  // A counting sort. `sorted_at` first holds each key's shard, then its index.
  std::vector<uint32_t> sorted_at(distinct.size());
  for (size_t i = 0; i < distinct.size(); ++i) {
    sorted_at[i] = ShardOf(distinct[i]);
    ++shard_starts_[sorted_at[i] + 1];
  }
  std::partial_sum(shard_starts_.begin(), shard_starts_.end(), shard_starts_.begin());
  std::vector<uint32_t> next = shard_starts_;
  keys_ = Buffer::Allocate<Key>(distinct.size());
  const std::span<Key> sorted = keys_.As<Key>();
  for (size_t i = 0; i < distinct.size(); ++i) {
    sorted_at[i] = next[sorted_at[i]]++;
    sorted[sorted_at[i]] = distinct[i];
  }
  for (uint32_t& place : places_) place = sorted_at[place];
}

Buffer ShardOrder::SumRows(std::span<const float> rows, size_t dim) const {
  constexpr size_t kLookahead = 8;
  Buffer sums = Buffer::Allocate<float>(size() * dim);
  float* out = sums.As<float>().data();
  std::vector<uint8_t> started(size());
  for (size_t i = 0; i < places_.size(); ++i) {
    if (i + kLookahead < places_.size()) __builtin_prefetch(out + places_[i + kLookahead] * dim);
    if (std::exchange(started[places_[i]], 1) == 0) {
      CopyRow(&rows[i * dim], dim, out + places_[i] * dim);
    } else {
      AddToRow(&rows[i * dim], dim, out + places_[i] * dim);
    }
  }
  return sums;
}

size_t FindShardStart(std::span<const Key> keys, uint32_t shard) {
  return std::ranges::lower_bound(keys, shard, {}, ShardOf) - keys.begin();
}

bool IsInShardOrder(std::span<const Key> keys, ShardRange range) {
  uint32_t previous = range.begin;
  bool ascending = true;
  for (const Key key : keys) {
    const uint32_t shard = ShardOf(key);
    ascending &= shard >= previous;
    previous = shard;
  }
  return ascending && previous < range.end;
}

}  // namespace parashard
