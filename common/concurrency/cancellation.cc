#include "common/concurrency/cancellation.h"

#include <utility>

namespace parashard {

Cancellation::Subscription::Subscription(const Cancellation& cancellation, Callback callback)
    : cancellation_(cancellation) {
  const std::lock_guard lock(cancellation_.callbacks_mutex_);
  entry_ = cancellation_.callbacks_.insert(cancellation_.callbacks_.end(), std::move(callback));
  if (cancellation_.callbacks_ran_) (*entry_)(cancellation_.status());
}

Cancellation::Subscription::~Subscription() {
  const std::lock_guard lock(cancellation_.callbacks_mutex_);
  cancellation_.callbacks_.erase(entry_);
}

void Cancellation::Cancel(const absl::Status& reason) {
  {
    const std::lock_guard lock(reason_mutex_);
    if (!reason_.ok()) return;
    reason_ = reason;
  }
  const std::lock_guard lock(callbacks_mutex_);
  callbacks_ran_ = true;
  for (const Callback& callback : callbacks_) callback(reason);
}

absl::Status Cancellation::status() const {
  const std::lock_guard lock(reason_mutex_);
  return reason_;
}

}  // namespace parashard
