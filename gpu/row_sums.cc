#include "gpu/row_sums.h"

#include <algorithm>
#include <array>
#include <bit>

namespace parashard {

absl::StatusOr<Grouping> Grouping::Of(const Device& device, const Indexes& indexes, size_t limit,
                                      Inverse inverse) {
  const size_t count = indexes.size();
  if (count == 0) return Grouping();
  Grouping made{device.Allocate<uint32_t>(count), device.Allocate<uint32_t>(count)};
  const Indexes scratch = device.Allocate<uint32_t>(count);
  const Indexes marks_so_far = device.Allocate<uint32_t>(count);
  Launch(device, count, 1, kernels::CountUp{scratch.data()});
  // In these bits, the padding is above every index.
  const int bits = std::max<int>(std::bit_width(limit), 1);
  if (device.IsFor(count)) {
    device.Check(device.backend().SortPairs(indexes.data(), scratch.data(), count, bits,
                                            made.sorted.data(), made.order.data()));
  }
  Launch(device, count, 1, kernels::MarkGroups{made.sorted.data(), scratch.data()});
  if (device.IsFor(count)) {
    device.Check(device.backend().InclusiveSum(scratch.data(), count, marks_so_far.data()));
  }
  PS_ASSIGN_OR_RETURN(const auto groups, device.Download(marks_so_far.Slice(count - 1, 1)));
  made.starts = device.Allocate<uint32_t>(groups[0] + 1);
  made.distinct = device.Allocate<uint32_t>(groups[0]);
  if (inverse == Inverse::kMake) made.group_of = scratch;
  Launch(device, count, 1,
         kernels::ListGroups{made.sorted.data(), made.order.data(), marks_so_far.data(),
                             static_cast<uint32_t>(count), made.starts.data(), made.distinct.data(),
                             made.group_of.data()});
  return made;
}

RowSums SumTerms(const Device& device, const Grouping& grouping, const kernels::Terms& terms) {
  const uint32_t size = kernels::SumSize(terms.dim);
  const uint32_t quads = kernels::QuadsOf(size);
  kernels::Blocks blocks{terms, grouping.order.data()};
  std::array<DeviceArray<kernels::Quad>, kernels::kBlockLevels> room;
  for (uint32_t level = 1; level <= kernels::kBlockLevels; ++level) {
    const size_t count = grouping.sorted.size() >> (level * kernels::kBlockBits);
    room[level - 1] = device.Allocate<kernels::Quad>(count * quads);
    blocks.sums[level - 1] = room[level - 1].data();
    Launch(device, count, quads, kernels::SumBlocks{blocks, grouping.sorted.data(), level});
  }
  RowSums result{grouping.distinct, device.Allocate<float>(grouping.distinct.size() * size)};
  Launch(device, grouping.distinct.size(), quads,
         kernels::SumGroups{blocks, grouping.starts.data(), result.sums.data()});
  return result;
}

absl::StatusOr<RowSums> SumRepeats(const Device& device, const RowSums& all, uint32_t dim,
                                   size_t limit) {
  PS_ASSIGN_OR_RETURN(const Grouping grouping, Grouping::Of(device, all.indexes, limit));
  return SumTerms(device, grouping, {.values = all.sums.data(), .dim = dim, .are_sums = true});
}

absl::StatusOr<RowSums> SumAcross(const Device& device, std::span<const RowSums> parts,
                                  uint32_t dim, size_t limit) {
  if (parts.size() == 1) return parts[0];
  size_t count = 0;
  for (const RowSums& part : parts) count += part.indexes.size();
  const uint32_t size = kernels::SumSize(dim);
  const RowSums all{device.Allocate<uint32_t>(count), device.Allocate<float>(count * size)};
  size_t first = 0;
  for (const auto& [indexes, sums] : parts) {
    device.Copy(indexes, all.indexes.Slice(first, indexes.size()));
    device.Copy(sums, all.sums.Slice(first * size, sums.size()));
    first += indexes.size();
  }
  return SumRepeats(device, all, dim, limit);
}

}  // namespace parashard
