#include "communicator/transport/flow_control/send_window.h"

namespace parashard {

absl::StatusOr<uint64_t> SendWindow::Acquire(size_t bytes, const Interrupt& interrupt,
                                             uint32_t depth) {
  const auto fits = [&] {
    if (!closed_.ok() || in_flight_.empty()) return true;
    return next_sequence_ - in_flight_.begin()->first < max_span_ &&
           (bytes_[depth] == 0 || bytes_[depth] + bytes <= max_bytes_);
  };
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(changed_, lock, fits, interrupt));
  PS_RETURN_IF_ERROR(closed_);
  bytes_[depth] += bytes;
  in_flight_[next_sequence_] = {bytes, depth};
  return next_sequence_++;
}

void SendWindow::Release(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  const Call call = in_flight_.extract(sequence).mapped();
  bytes_[call.depth] -= call.bytes;
  changed_.notify_all();
}

uint64_t SendWindow::newest() const {
  const std::lock_guard lock(mutex_);
  return in_flight_.empty() ? 0 : in_flight_.rbegin()->first;
}

absl::StatusOr<uint64_t> SendWindow::AwaitEmpty(const Interrupt& interrupt) {
  std::unique_lock lock(mutex_);
  PS_RETURN_IF_ERROR(Await(changed_, lock, [&] { return in_flight_.empty(); }, interrupt));
  PS_RETURN_IF_ERROR(closed_);
  return next_sequence_ - 1;
}

void SendWindow::Reset() {
  const std::lock_guard lock(mutex_);
  next_sequence_ = 1;
}

void SendWindow::Close(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  closed_ = reason;
  changed_.notify_all();
}

}  // namespace parashard
