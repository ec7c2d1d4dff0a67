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

// A partition's logical shards, and those of its whole range.
struct PartitionShards {
  static uint32_t CountIn(ShardRange server) { return std::min(kMaxPartitions, server.size()); }
  static PartitionShards At(ShardRange server, uint32_t index) {
    return {server.Piece(index, CountIn(server)), server};
  }
  static uint32_t IndexOf(ShardRange server, uint32_t shard) {
    return server.PieceWith(shard, CountIn(server));
  }

  ShardRange own;
  ShardRange range;
};

// Cuts the logical shards into ranges, in order: one for each server of a list, or for each server
// that a cluster was created with. A cluster's partitions move, but never leave their range.
struct ShardMap {
  static constexpr uint32_t kVersion = 1;

  ShardRange ShardsOf(uint32_t server) const { return ShardRange().Piece(server, server_count); }
  uint32_t ServerOf(uint32_t shard) const { return ShardRange().PieceWith(shard, server_count); }

  // A partition's id, from its range and its index there.
  static uint32_t PartitionId(uint32_t range, uint32_t index) {
    return range * kMaxPartitions + index;
  }
  PartitionShards ShardsOfPartition(uint32_t id) const {
    return PartitionShards::At(ShardsOf(id / kMaxPartitions), id % kMaxPartitions);
  }

  uint32_t server_count = 1;  // From 1 to kShardCount.
};

}  // namespace parashard
