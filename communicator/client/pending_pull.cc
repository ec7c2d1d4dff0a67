#include "communicator/client/pending_pull.h"

#include <algorithm>
#include <utility>

#include "table/row_ops.h"

namespace parashard {

PendingPull::PendingPull(std::vector<TableKeys> batches, std::vector<std::vector<Slice>> slices)
    : batches_(std::move(batches)),
      slices_(std::move(slices)),
      replies_(slices_.size()),
      received_(slices_.size()) {
  for (const TableKeys& batch : batches_) dims_.push_back(batch.spec->dim);
}

void PendingPull::Receive(size_t request, absl::StatusOr<Message> reply) {
  if (!reply.ok()) return received_.FinishPart(reply.status());
  const auto fits = [&](const Slice& slice, const Buffer& rows) {
    return rows.size() == slice.count * dims_[slice.batch] * sizeof(float);
  };
  if (!std::ranges::equal(slices_[request], reply->arrays, fits)) {
    return received_.FinishPart(Refused("a server sent rows of another dim than was expected"));
  }
  replies_[request] = std::move(reply->arrays);
  received_.FinishPart(absl::OkStatus());
}

void PendingPull::CopyRows(size_t batch, std::span<float> weights) const {
  const size_t dim = dims_[batch];
  std::vector<const float*> rows(batches_[batch].order->size());
  for (size_t request = 0; request < slices_.size(); ++request) {
    for (size_t frame = 0; frame < slices_[request].size(); ++frame) {
      const Slice& slice = slices_[request][frame];
      if (slice.batch != batch) continue;
      const float* first = replies_[request][frame].As<float>().data();
      for (size_t i = 0; i < slice.count; ++i) rows[slice.first + i] = first + i * dim;
    }
  }
  const std::span<const uint32_t> places = batches_[batch].order->places();
  GatherRows(places.size(), dim, [&](size_t i) { return rows[places[i]]; }, weights.data());
}

}  // namespace parashard
