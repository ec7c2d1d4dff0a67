#include "communicator/client/pending_pull.h"

#include <algorithm>

namespace parashard {

absl::Status PendingPull::Collect(const std::vector<std::span<float>>& weights) {
  const auto fits = [&](const Slice& slice, const Buffer& rows) {
    return rows.size() == slice.count * batches_[slice.batch].spec->dim * sizeof(float);
  };
  for (size_t left = slices_.size(); left > 0; --left) {
    const auto [request, reply] = *arrivals_.Pop();
    PS_RETURN_IF_ERROR(reply.status());
    if (!std::ranges::equal(slices_[request], reply->arrays, fits)) {
      return Refused("a server sent rows of another dim than was expected");
    }
    for (size_t frame = 0; frame < reply->arrays.size(); ++frame) {
      const Slice& slice = slices_[request][frame];
      const auto& [spec, order] = batches_[slice.batch];
      order->SpreadRows(slice.first, reply->arrays[frame].As<float>(), spec->dim,
                        weights[slice.batch]);
    }
  }
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    batches_[batch].order->FillRepeats(batches_[batch].spec->dim, weights[batch]);
  }
  return absl::OkStatus();
}

}  // namespace parashard
