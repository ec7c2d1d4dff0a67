#include "worker/data/shares.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace parashard {
namespace {

constexpr uint64_t kWhole = ShareSlice::kWhole;

// The shares lie end to end, and trainer `rank` has the stretch from entry `rank` to the next.
using Bounds = std::vector<uint64_t>;

Bounds BySpeed(uint32_t share_count, std::span<const double> speeds) {
  const double total = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  Bounds bounds{0};
  double sum = 0;
  for (const double speed : speeds) {
    sum += speed;
    bounds.push_back(std::llround(sum / total * static_cast<double>(share_count * kWhole)));
  }
  return bounds;
}

// Trainer 0 gets a share in any case, as its pace sets the safepoints.
Bounds InWholeShares(uint64_t share_count, uint64_t trainers) {
  Bounds bounds;
  for (uint64_t rank = 0; rank <= trainers; ++rank)
    bounds.push_back((share_count * rank + trainers - 1) / trainers * kWhole);
  return bounds;
}

std::vector<ShareSlice> SlicesOf(const Bounds& bounds, uint32_t rank) {
  std::vector<ShareSlice> slices;
  for (uint64_t begin = bounds[rank]; begin < bounds[rank + 1];) {
    const uint64_t start = begin / kWhole * kWhole;
    const uint64_t end = std::min(bounds[rank + 1], start + kWhole);
    slices.push_back({static_cast<uint32_t>(start / kWhole), static_cast<uint32_t>(begin - start),
                      static_cast<uint32_t>(end - start)});
    begin = end;
  }
  return slices;
}

}  // namespace

std::vector<ShareSlice> AssignShares(uint32_t share_count, std::span<const double> speeds,
                                     uint32_t rank, uint32_t max_shares) {
  const Bounds bounds = BySpeed(share_count, speeds);
  for (uint32_t other = 0; other < speeds.size(); ++other) {
    if (SlicesOf(bounds, other).size() > max_shares)
      return SlicesOf(InWholeShares(share_count, speeds.size()), rank);
  }
  return SlicesOf(bounds, rank);
}

}  // namespace parashard
