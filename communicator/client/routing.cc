#include "communicator/client/routing.h"

#include <algorithm>

namespace parashard {

std::vector<Slice> SliceKeys(std::span<const TableKeys> batches, ShardRange shards,
                             size_t frame_bytes) {
  std::vector<Slice> slices;
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    const size_t widest = std::max(sizeof(Key), batches[batch].spec->dim * sizeof(float));
    const size_t most = std::max<size_t>(1, frame_bytes / widest);
    const size_t end = batches[batch].order->StartOf(shards.end);
    for (size_t first = batches[batch].order->StartOf(shards.begin); first < end; first += most) {
      slices.push_back({batch, first, std::min(most, end - first)});
    }
  }
  return slices;
}

}  // namespace parashard
