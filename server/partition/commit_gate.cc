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
  if (is_open && (committed_ < end_ || clock_.Now() >= lease_end_)) {
    waiting_.emplace_back(end_, std::move(callback));
    return;
  }
  lock.unlock();
  callback(is_open);
}

void CommitGate::Commit(uint64_t position, Seconds lease_end) {
  std::vector<Callback> due;
  {
    const std::lock_guard lock(mutex_);
    committed_ = std::max(committed_, position);
    lease_end_ = lease_end;
    if (waiting_.empty() || clock_.Now() >= lease_end_) return;
    for (; !waiting_.empty() && waiting_.front().first <= committed_; waiting_.pop_front()) {
      due.push_back(std::move(waiting_.front().second));
    }
  }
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
