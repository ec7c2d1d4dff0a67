#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer.h"
#include "common/hash.h"
#include "table/index/shards.h"

namespace parashard {

// A batch's distinct keys, arranged by ascending logical shard. In this order, the keys of a
// server, or of one of its partitions, are a slice of the array.
class ShardOrder {
 public:
  // `keys` may repeat.
  explicit ShardOrder(std::span<const Key> keys);

  // The distinct keys.
  const Buffer& keys() const { return keys_; }
  size_t size() const { return shard_starts_.back(); }
  // The index of the first key in `shard` or a later one. `shard` may be kShardCount.
  size_t StartOf(uint32_t shard) const { return shard_starts_[shard]; }
  // For each of the batch's keys, its index among the distinct ones.
  std::span<const uint32_t> inverse() const { return inverse_; }

  // Returns inverse(), and makes the distinct keys the batch. A caller that keeps its rows in this
  // order hashes its keys only once, and its rows are then copied as one block.
  std::vector<uint32_t> TakeInverse();
  // Whether TakeInverse has been called.
  bool is_identity() const { return is_identity_; }

  // Arranges `rows`, one for each of the batch's keys, in this order. `out` gets those of the
  // distinct keys from `first` on, which must be whole shards. The rows of a repeated key are
  // summed in the batch's order.
  void SumRows(std::span<const float> rows, size_t dim, size_t first, std::span<float> out) const;
  // The same, but a repeated key gets the last of its rows.
  void LastRows(std::span<const float> rows, size_t dim, size_t first, std::span<float> out) const;

  // The inverse of SumRows' arrangement. Copies the `rows` of the distinct keys from `first` on to
  // each key's first position in `out`. Once all are there, FillRepeats completes `out`.
  void SpreadRows(size_t first, std::span<const float> rows, size_t dim,
                  std::span<float> out) const;
  void FillRepeats(size_t dim, std::span<float> out) const;

 private:
  // Gives each key in `out` the first of its rows, and returns where the batch repeats those keys.
  std::span<const uint32_t> FirstRows(std::span<const float> rows, size_t dim, size_t first,
                                      std::span<float> out) const;

  Buffer keys_;
  std::vector<uint32_t> inverse_;
  std::vector<uint32_t> sources_;  // For each distinct key, where the batch first has it.
  std::vector<uint32_t> repeats_;  // Where the batch has a key again, by shard.
  std::vector<uint32_t> shard_starts_;
  bool is_identity_ = false;
};

// The index of the first of `keys`, which are in shard order, in `shard` or a later one.
size_t FindShardStart(std::span<const Key> keys, uint32_t shard);

// Whether `keys` are in shard order and all within `range`.
bool IsInShardOrder(std::span<const Key> keys, ShardRange range);

}  // namespace parashard
