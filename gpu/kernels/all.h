#pragma once

#include <cstddef>
#include <type_traits>

#include "gpu/kernels/copies.h"
#include "gpu/kernels/lookups.h"
#include "gpu/kernels/models.h"
#include "gpu/kernels/rows.h"
#include "gpu/kernels/runs.h"
#include "gpu/kernels/updates.h"

namespace parashard {

// The registry of kernels. A back end launches a kernel by its index in this list.
template <typename... Bodies>
struct KernelList {
  static constexpr size_t kCount = sizeof...(Bodies);

  template <typename Body>
  static constexpr size_t IndexOf() {
    static_assert((std::is_same_v<Body, Bodies> || ...), "add the kernel to Kernels");
    size_t index = 0;
    static_cast<void>(((!std::is_same_v<Body, Bodies> && (++index, true)) && ...));
    return index;
  }

  // Calls `visit` with `bodies` as a pointer to the type at `index`.
  template <typename Visitor>
  static void Visit(size_t index, const void* bodies, Visitor visit) {
    ((index == IndexOf<Bodies>() ? visit(static_cast<const Bodies*>(bodies)) : void()), ...);
  }
};

using Kernels = KernelList<
    kernels::LocateKeys, kernels::PoolBags, kernels::KeepGradients, kernels::ListIds,
    kernels::SumBlocks, kernels::MarkRuns, kernels::ListRuns, kernels::CountRuns, kernels::SumRuns,
    kernels::UpdateRows<OptimizerKind::kSgd>, kernels::UpdateRows<OptimizerKind::kAdagrad>,
    kernels::UpdateRows<OptimizerKind::kRowwiseAdagrad>, kernels::UpdateRows<OptimizerKind::kAdam>,
    kernels::UpdateRows<OptimizerKind::kFtrl>, kernels::UpdateRows<OptimizerKind::kPaddleAdagrad>,
    kernels::UpdateRows<OptimizerKind::kPaddleStdAdagrad>, kernels::ImportRows, kernels::ExportRows,
    kernels::CheckRows, kernels::CopyRanges, kernels::PoolFeatures, kernels::BiasAndRelu,
    kernels::ScoreSamples, kernels::ReluBackward, kernels::IdGradients,
    kernels::ColumnVectorGradients>;

}  // namespace parashard
