#pragma once

// Hash partitioning of keys into logical shards. ShardOf is part of the checkpoint format.

#include <algorithm>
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

  // The index of the piece that holds `shard`, or of the nearest one.
  uint32_t PieceWith(uint32_t shard, uint32_t count) const {
    return ((std::clamp(shard, begin, end - 1) - begin + 1) * count - 1) / size();
  }

  uint32_t begin = 0;
  uint32_t end = kShardCount;
};

// A server's shards are cut evenly into partitions: this many, or one for each shard if those are
// fewer. A request has a fixed cost for each partition and table, so more would slow small steps.
inline constexpr uint32_t kMaxPartitions = 8;

// A partition's logical shards, and those of its whole server.
struct PartitionShards {
  static uint32_t CountIn(ShardRange server) { return std::min(kMaxPartitions, server.size()); }
  static PartitionShards At(ShardRange server, uint32_t index) {
    return {server.Piece(index, CountIn(server)), server};
  }
  static uint32_t IndexOf(ShardRange server, uint32_t shard) {
    return server.PieceWith(shard, CountIn(server));
  }

  // The partition's share of an amount that is given for the server.
  uint64_t ShareOf(uint64_t amount) const {
    return static_cast<__uint128_t>(amount) * own.size() / server.size();
  }

  ShardRange own;
  ShardRange server;
};

// Assigns the logical shards to servers. In version 1, each has one range, in order.
struct ShardMap {
  static constexpr uint32_t kVersion = 1;

  ShardRange ShardsOf(uint32_t server) const { return ShardRange().Piece(server, server_count); }
  uint32_t ServerOf(uint32_t shard) const { return ShardRange().PieceWith(shard, server_count); }

  uint32_t server_count = 1;  // From 1 to kShardCount.
};

}  // namespace parashard
