#pragma once

#include <string>
#include <vector>

#include "common/io/file_system.h"
#include "table/index/shards.h"

namespace parashard {

// Going through all shards would take most of a fuzzer's time, so the seeds keep to these.
inline constexpr ShardRange kSmallShards{0, 2};

// A few keys of those shards, by ascending shard and key.
std::vector<Key> SmallKeys();

// Writes a base and a delta, whose ids are 1 and 2, with rows, candidates, deletions and a card.
void WriteSmallCheckpoint(FileSystem& files, const std::string& folder);

}  // namespace parashard
