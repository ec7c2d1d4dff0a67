#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "dataset/batch/batch_plan.h"
#include "worker/data/shares.h"

namespace parashard {

// Data of up to this size is quick to train on, and easy to overfit.
inline constexpr uint64_t kMostSmallSamples = 200'000;

// The samples that the trainers hold in memory at one time: all of some files, or one window of
// them.
struct DataWindow {
  // What this trainer has read of one share.
  struct Part {
    ShareSlice slice;
    size_t first_block = 0;  // In `own`.
    std::vector<Dataset::Origin> origins;
    uint64_t bad_rows = 0;
    bool is_last = true;
  };

  // Adds a share's samples to `own`. Fails if they have other columns than those before.
  absl::Status Add(const ShareSlice& slice, Dataset data, bool is_last_of_share);
  std::span<const Samples> BlocksOf(size_t part) const;
  // Moves the samples that a RandomSplit holds out into a window of their own. Neither window has
  // its counts afterwards.
  DataWindow SplitOff(double share, int threads);
  // For a first window: whether it is all of the data, and that is small.
  bool is_small() const { return is_last && samples <= kMostSmallSamples; }

  Dataset own;  // This trainer's shares, already scaled. It has no origins.
  std::vector<Part> parts;
  std::vector<uint64_t> share_sizes;  // Of all shares, in samples.
  uint64_t samples = 0;               // Of all shares.
  uint64_t ids = 0;                   // Of all shares, before scaling.
  uint64_t largest_share = 0;
  uint64_t largest_bytes = 0;  // The most memory that a share needs.
  uint64_t digest = 0;         // Of all samples, however they are ordered and shared.
  bool is_last = true;
  bool is_shuffled_globally = false;
  bool has_widened_ranges = false;  // Whether the card's dense ranges cover these samples.
};

// The order of one part's samples, with blocks counted from its first, and the size of its batches.
struct PartPlan {
  std::vector<SampleRef> order;
  BatchSize batch_size;
};

// Makes the plan of `steps` steps in which each batch joins this trainer's slices of the batches of
// its parts. `plans` has an entry for each part.
BatchPlan JoinPlans(std::shared_ptr<const DataWindow> window, std::vector<PartPlan> plans,
                    uint64_t steps);

}  // namespace parashard
