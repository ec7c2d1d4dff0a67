#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "absl/status/status.h"

namespace parashard {

// A cancellation token, which tells work to stop, and why. The first reason stays. Thread-safe.
class Cancellation {
 public:
  using Callback = std::function<void(const absl::Status& reason)>;

  // Runs `callback` upon cancellation, at once if that has happened, unless destroyed first.
  // The callback must not block, nor use the cancellation other than to read its status.
  class Subscription {
   public:
    Subscription(const Cancellation& cancellation, Callback callback);
    ~Subscription();
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;

   private:
    const Cancellation& cancellation_;
    std::list<Callback>::iterator entry_;
  };

  // `reason` must be an error. Only the first call has an effect, so callbacks may
  // set off further calls.
  void Cancel(const absl::Status& reason);

  // Cancels if `status` is an error, and returns whether it is OK.
  bool Check(const absl::Status& status) {
    if (!status.ok()) Cancel(status);
    return status.ok();
  }

  // OK until cancelled.
  absl::Status status() const;

 private:
  mutable std::mutex reason_mutex_;
  absl::Status reason_;
  mutable std::mutex callbacks_mutex_;
  mutable std::list<Callback> callbacks_;
  bool callbacks_ran_ = false;
};

}  // namespace parashard
