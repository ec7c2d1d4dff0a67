#include "communicator/client/routing.h"

#include <algorithm>

namespace parashard {

std::vector<Slice> SliceKeys(std::span<const TableKeys> batches, ShardRange shards,
                             size_t frame_bytes) {
  std::vector<Slice> slices;
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    const size_t widest = std::max(sizeof(Key), batches[batch].spec->dim * sizeof(float));
    const size_t max_keys = std::max<size_t>(1, frame_bytes / widest);
    const size_t begin = batches[batch].order->StartOf(shards.begin);
    const size_t count = batches[batch].order->StartOf(shards.end) - begin;
    const size_t pieces = (count + max_keys - 1) / max_keys;
    for (size_t piece = 0; piece < pieces; ++piece) {
      const size_t first = count * piece / pieces;
      slices.push_back({batch, begin + first, count * (piece + 1) / pieces - first});
    }
  }
  return slices;
}

}  // namespace parashard
