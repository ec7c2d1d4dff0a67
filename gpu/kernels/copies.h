#pragma once

#include "gpu/kernels/basics.h"

namespace parashard::kernels {

// Copies any number of ranges of 4-byte words. Items: the chunks of all ranges. Lanes: kLanes.
struct CopyRanges {
  static constexpr uint32_t kLanes = 128;
  static constexpr uint32_t kChunkWords = 8 * kLanes;

  struct Range {
    const uint32_t* from;
    uint32_t* to;
    uint64_t words;
    uint64_t first_chunk;
  };

  PS_HOST_DEVICE void operator()(uint32_t chunk, uint32_t lane) const {
    const auto has_begun = [&](uint32_t i) { return ranges[i].first_chunk <= chunk; };
    const Range range = ranges[PartitionPoint(1, count, has_begun) - 1];
    const uint64_t first = (chunk - range.first_chunk) * kChunkWords + lane;
    // All loads come before the first store, so that they are under way together.
    uint32_t words[kChunkWords / kLanes];
    for (uint32_t i = 0; i < kChunkWords / kLanes; ++i) {
      words[i] = first + i * kLanes < range.words ? range.from[first + i * kLanes] : 0;
    }
    for (uint32_t i = 0; i < kChunkWords / kLanes; ++i) {
      if (first + i * kLanes < range.words) range.to[first + i * kLanes] = words[i];
    }
  }

  const Range* ranges;
  uint32_t count;
};

}  // namespace parashard::kernels
