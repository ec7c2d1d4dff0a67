#include "table/index/shard_order.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "table/index/row_ops.h"

namespace parashard {
namespace {

// How many rows ahead a scattered copy asks for its memory.
constexpr size_t kLookahead = 16;

}  // namespace

ShardOrder::ShardOrder(std::span<const Key> keys)
    : keys_(Buffer::Allocate<Key>(keys.size())),
      inverse_(keys.size()),
      sources_(keys.size()),
      shard_starts_(kShardCount + 1) {
  // A counting sort by shard. Until it is done, `inverse_` holds bits of each key's hash.
  constexpr int kSpareBits = 32 - kShardBits;
  for (size_t i = 0; i < keys.size(); ++i) {
    inverse_[i] = Mix(keys[i]) >> 32;
    ++shard_starts_[(inverse_[i] >> kSpareBits) + 1];
  }
  const uint32_t largest_shard = std::ranges::max(shard_starts_);
  std::partial_sum(shard_starts_.begin(), shard_starts_.end(), shard_starts_.begin());
  for (size_t i = 0; i < keys.size(); ++i) sources_[shard_starts_[inverse_[i] >> kSpareBits]++] = i;

  // A key's repeats lie in one shard, so a set that fits the L1 cache finds them. It holds indices
  // plus one, and what earlier shards left in it counts as free.
  std::vector<uint32_t> set(std::bit_ceil(
      std::max<size_t>(2 * size_t{largest_shard}, std::min<size_t>(keys.size() + 1, 2048))));
  const size_t mask = set.size() - 1;
  Key* distinct = keys_.As<Key>().data();
  repeats_.resize(keys.size());
  std::ranges::fill(shard_starts_, 0);
  uint32_t count = 0;
  // Whether a key is new, and whether it begins a shard, would often be mispredicted. So the loop
  // branches on neither: it writes each key both as new and as a repeat, and keeps one of the two.
  for (uint32_t next = 0, shard_start = 0, last_shard = 0; next < keys.size(); ++next) {
    const uint32_t source = sources_[next];
    const uint32_t hash = inverse_[source];
    const uint32_t shard = hash >> kSpareBits;
    const Key key = distinct[count] = keys[source];
    shard_start = std::exchange(last_shard, shard) == shard ? shard_start : count;
    size_t slot = hash & mask;
    const auto index_at = [&] {
      return __builtin_unpredictable(set[slot] > shard_start) ? set[slot] - 1 : count;
    };
    uint32_t index = index_at();
    while (distinct[index] != key) [[unlikely]] {
      slot = (slot + 1) & mask;
      index = index_at();
    }
    set[slot] = index + 1;
    inverse_[source] = index;
    sources_[count] = repeats_[next - count] = source;
    count += index == count ? 1 : 0;
    shard_starts_[shard + 1] = count;
  }
  for (uint32_t shard = 0; shard < kShardCount; ++shard)
    shard_starts_[shard + 1] = std::max(shard_starts_[shard + 1], shard_starts_[shard]);
  repeats_.resize(keys.size() - count);
  sources_.resize(count);
  keys_ = keys_.Slice<Key>(0, count);
}

std::vector<uint32_t> ShardOrder::TakeInverse() {
  is_identity_ = true;
  repeats_.clear();
  std::iota(sources_.begin(), sources_.end(), 0);
  return std::exchange(inverse_, sources_);
}

std::span<const uint32_t> ShardOrder::FirstRows(std::span<const float> rows, size_t dim,
                                                size_t first, std::span<float> out) const {
  if (is_identity_) {
    std::ranges::copy(rows.subspan(first * dim, out.size()), out.begin());
    return {};
  }
  const auto sources = std::span(sources_).subspan(first, out.size() / dim);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i + kLookahead < sources.size())
      PrefetchRow(&rows[sources[i + kLookahead] * dim], dim * sizeof(float));
    CopyRow(&rows[sources[i] * dim], dim, &out[i * dim]);
  }
  const auto repeats_from = [&](size_t index) {
    return std::ranges::partition_point(repeats_,
                                        [&](uint32_t at) { return inverse_[at] < index; });
  };
  return {repeats_from(first), repeats_from(first + sources.size())};
}

void ShardOrder::SumRows(std::span<const float> rows, size_t dim, size_t first,
                         std::span<float> out) const {
  for (const uint32_t source : FirstRows(rows, dim, first, out))
    AddToRow(&rows[source * dim], dim, &out[(inverse_[source] - first) * dim]);
}

void ShardOrder::LastRows(std::span<const float> rows, size_t dim, size_t first,
                          std::span<float> out) const {
  for (const uint32_t source : FirstRows(rows, dim, first, out))
    CopyRow(&rows[source * dim], dim, &out[(inverse_[source] - first) * dim]);
}

void ShardOrder::SpreadRows(size_t first, std::span<const float> rows, size_t dim,
                            std::span<float> out) const {
  if (is_identity_) {
    std::ranges::copy(rows, out.subspan(first * dim).begin());
    return;
  }
  const auto sources = std::span(sources_).subspan(first, rows.size() / dim);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i + kLookahead < sources.size())
      PrefetchRow(&out[sources[i + kLookahead] * dim], dim * sizeof(float));
    CopyRow(&rows[i * dim], dim, &out[sources[i] * dim]);
  }
}

void ShardOrder::FillRepeats(size_t dim, std::span<float> out) const {
  for (const uint32_t source : repeats_)
    CopyRow(&out[sources_[inverse_[source]] * dim], dim, &out[source * dim]);
}

size_t FindShardStart(std::span<const Key> keys, uint32_t shard) {
  if (keys.empty() || ShardOf(keys.front()) >= shard) return 0;
  if (ShardOf(keys.back()) < shard) return keys.size();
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
