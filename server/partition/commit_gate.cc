#include "server/partition/commit_gate.h"

#include <algorithm>
#include <vector>

namespace parashard {

void CommitGate::ReservePosition() {
  const std::lock_guard lock(mutex_);
  ++end_;
}

void CommitGate::AfterCommit(Callback callback) {
  std::unique_lock lock(mutex_);
  const bool is_open = !is_closed_;
  if (is_open && (std::min(committed_, durable_) < end_ || clock_.Now() >= lease_end_)) {
    waiting_.emplace_back(end_, std::move(callback));
    return;
  }
  lock.unlock();
  callback(is_open);
}

void CommitGate::Commit(uint64_t position, Seconds lease_end) {
  std::unique_lock lock(mutex_);
  committed_ = std::max(committed_, position);
  lease_end_ = lease_end;
  ReleaseDue(std::move(lock));
}

void CommitGate::MarkDurable(uint64_t position) {
  std::unique_lock lock(mutex_);
  durable_ = std::max(durable_, position);
  ReleaseDue(std::move(lock));
}

void CommitGate::ReleaseDue(std::unique_lock<std::mutex> lock) {
  if (waiting_.empty() || clock_.Now() >= lease_end_) return;
  const uint64_t position = std::min(committed_, durable_);
  std::vector<Callback> due;
  for (; !waiting_.empty() && waiting_.front().first <= position; waiting_.pop_front()) {
    due.push_back(std::move(waiting_.front().second));
  }
  lock.unlock();
  for (const Callback& callback : due) callback(true);
}

void CommitGate::Close() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  RefuseWaiting();
}

void CommitGate::RefuseWaiting() {
  std::unique_lock lock(mutex_);
  const auto abandoned = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& [position, callback] : abandoned) callback(false);
}

}  // namespace parashard
