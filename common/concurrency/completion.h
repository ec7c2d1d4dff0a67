#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>

#include "common/concurrency/interrupt.h"

namespace parashard {

// A countdown latch with a status, for work done in several parts. It completes when all have
// succeeded, or as soon as one fails. Thread-safe.
class Completion {
 public:
  using Callback = std::function<void(const absl::Status&)>;

  // `on_done` runs once, on the thread that completes the work.
  explicit Completion(size_t parts, Callback on_done = nullptr)
      : remaining_(parts), on_done_(std::move(on_done)) {
    if (parts == 0 && on_done_) on_done_(status_);
  }

  void FinishPart(const absl::Status& status) {
    {
      const std::lock_guard lock(mutex_);
      if (remaining_ == 0) return;
      status_ = status;
      remaining_ = status.ok() ? remaining_ - 1 : 0;
      if (remaining_ > 0) return;
    }
    done_.notify_all();
    if (on_done_) on_done_(status);
  }

  absl::Status Wait(const Interrupt& interrupt = nullptr) {
    std::unique_lock lock(mutex_);
    PS_RETURN_IF_ERROR(Await(done_, lock, [&] { return remaining_ == 0; }, interrupt));
    return status_;
  }

  bool is_done() {
    const std::lock_guard lock(mutex_);
    return remaining_ == 0;
  }

 private:
  std::mutex mutex_;
  std::condition_variable done_;
  size_t remaining_;
  absl::Status status_;
  const Callback on_done_;
};

}  // namespace parashard
