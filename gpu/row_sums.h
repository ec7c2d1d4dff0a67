#pragma once

#include <cstdint>
#include <span>

#include "gpu/device/launch.h"

namespace parashard {

using Indexes = DeviceArray<uint32_t>;

// A list of rows' indexes, sorted into groups of equals. The padding is in no group.
struct Grouping {
  enum class Inverse { kSkip, kMake };

  // The indexes are below `limit`, or kNoIndex. Waits for the device.
  static absl::StatusOr<Grouping> Of(const Device& device, const Indexes& indexes, size_t limit,
                                     Inverse inverse = Inverse::kSkip);

  Indexes sorted;
  Indexes order;     // Where each of `sorted` is in the list.
  Indexes starts;    // Of each group in `sorted`, and then the end.
  Indexes distinct;  // Each group's index.
  Indexes group_of;  // The inverse: for each place in the list.
};

// For each of `indexes`, the kernels::SumSize floats of its gradient and counts.
struct RowSums {
  Indexes indexes;
  DeviceArray<float> sums;
};

// `terms` has one for each place in the grouped list. The result's indexes ascend.
RowSums SumTerms(const Device& device, const Grouping& grouping, const kernels::Terms& terms);

// Sums those of the same index, in their order.
absl::StatusOr<RowSums> SumRepeats(const Device& device, const RowSums& all, uint32_t dim,
                                   size_t limit);

// The same over several, each of which has no repeats.
absl::StatusOr<RowSums> SumAcross(const Device& device, std::span<const RowSums> parts,
                                  uint32_t dim, size_t limit);

}  // namespace parashard
