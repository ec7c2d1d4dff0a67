#pragma once

#include <cstddef>
#include <type_traits>

#include "gpu/kernels/lookups.h"
#include "gpu/kernels/models.h"
#include "gpu/kernels/sums.h"
#include "gpu/kernels/updates.h"

namespace parashard {

template <typename... Bodies>
struct KernelList {
  template <typename Body>
  static constexpr size_t IndexOf() {
    static_assert((std::is_same_v<Body, Bodies> || ...), "add the kernel to Kernels");
    size_t index = 0;
    static_cast<void>(((!std::is_same_v<Body, Bodies> && (++index, true)) && ...));
    return index;
  }

  // Calls `visit` with `body` as the type at `index`.
  template <typename Visitor>
  static void Visit(size_t index, const void* body, Visitor visit) {
    ((index == IndexOf<Bodies>() ? visit(*static_cast<const Bodies*>(body)) : void()), ...);
  }
};

using Kernels =
    KernelList<kernels::LocateKeys, kernels::TakeValues, kernels::GatherWeights,
               kernels::CheckBounds, kernels::DescribeBags, kernels::PoolBags, kernels::CountUp,
               kernels::MarkGroups, kernels::ListGroups, kernels::CountBelow, kernels::SumBlocks,
               kernels::SumGroups, kernels::CheckSums, kernels::BeginRowSteps, kernels::StepColumns,
               kernels::PoolFeatures, kernels::Activate, kernels::ScoreSamples, kernels::PassActive,
               kernels::IdGradients, kernels::ColumnVectorGradients>;

}  // namespace parashard
