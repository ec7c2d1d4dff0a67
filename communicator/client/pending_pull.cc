#include "communicator/client/pending_pull.h"

#include <algorithm>

namespace parashard {

void PendingPull::Receive(size_t request, absl::StatusOr<Message> reply) {
  // Fewer rows than these are copied sooner than a thread is woken for them.
  constexpr size_t kBytesToWakeFor = 128 << 10;
  {
    const std::lock_guard lock(mutex_);
    const bool is_urgent = !reply.ok() || reply->size() >= kBytesToWakeFor;
    arrivals_.emplace_back(request, std::move(reply));
    if (!is_urgent && arrivals_.size() < slices_.size()) return;
  }
  arrived_.notify_one();
}

absl::Status PendingPull::Collect(const std::vector<std::span<float>>& weights,
                                  const Interrupt& interrupt, BusyWait* busy) {
  const auto fits = [&](const Slice& slice, const Buffer& rows) {
    return rows.size() == slice.count * batches_[slice.batch].spec->dim * sizeof(float);
  };
  for (size_t next = 0; next < slices_.size(); ++next) {
    if (busy != nullptr) {
      busy->Until([&] {
        const std::lock_guard lock(mutex_);
        return arrivals_.size() > next;
      });
    }
    std::unique_lock lock(mutex_);
    PS_RETURN_IF_ERROR(Await(arrived_, lock, [&] { return arrivals_.size() > next; }, interrupt));
    const auto& [request, reply] = arrivals_[next];
    lock.unlock();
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
  const std::lock_guard lock(mutex_);
  arrivals_.clear();
  return absl::OkStatus();
}

}  // namespace parashard
