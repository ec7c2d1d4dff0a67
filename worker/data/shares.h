#pragma once

// A job's training data is divided into shares, one for each trainer that it begins with. A step
// takes one batch from every share. When trainers come or go, the shares and so the steps stay the
// same, and only who computes which part of them changes.

#include <cstdint>
#include <span>
#include <vector>

namespace parashard {

// The same part of each of a share's batches.
struct ShareSlice {
  static constexpr uint32_t kWhole = 1 << 16;

  // The part of a batch of `size` samples, as the index of its first sample and of its end.
  uint64_t BeginIn(uint64_t size) const { return size * begin / kWhole; }
  uint64_t EndIn(uint64_t size) const { return size * end / kWhole; }
  // Exactly one of a share's slices is its first, and stands for it in counts.
  bool is_first() const { return begin == 0; }
  bool is_whole() const { return begin == 0 && end == kWhole; }
  bool operator==(const ShareSlice&) const = default;

  uint32_t share = 0;
  uint32_t begin = 0;
  uint32_t end = kWhole;
};

// Returns the slices of trainer `rank`, in the order of their shares. The trainers' slices cover
// each share once, and give each trainer work in proportion to its entry of `speeds`.
//
// A trainer must read all of a share to take a slice of it. If that would make one read more than
// `max_shares`, or with 0, the shares are dealt out whole and evenly.
std::vector<ShareSlice> AssignShares(uint32_t share_count, std::span<const double> speeds,
                                     uint32_t rank, uint32_t max_shares);

}  // namespace parashard
