#pragma once

// Hash partitioning of keys into logical shards. ShardOf is part of the checkpoint format.

#include <cstdint>

#include "common/hash.h"

namespace parashard {

inline constexpr int kShardBits = 10;
inline constexpr uint32_t kShardCount = 1U << kShardBits;

constexpr uint32_t ShardOfHash(uint64_t hash) { return hash >> (64 - kShardBits); }
constexpr uint32_t ShardOf(Key key) { return ShardOfHash(Mix(key)); }

// The logical shards [begin, end).
struct ShardRange {
  bool contains(uint32_t shard) const { return shard >= begin && shard < end; }
  uint32_t size() const { return end - begin; }

  // Piece `index` of this range, when it is split into `count` nearly equal ones.
  ShardRange Piece(uint32_t index, uint32_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }

  uint32_t begin = 0;
  uint32_t end = kShardCount;
};

// Assigns the logical shards to servers. In version 1, each has one range, in order.
struct ShardMap {
  static constexpr uint32_t kVersion = 1;

  ShardRange ShardsOf(uint32_t server) const { return ShardRange().Piece(server, server_count); }

  uint32_t server_count = 1;  // From 1 to kShardCount.
};

}  // namespace parashard
