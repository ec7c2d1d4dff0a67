#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "common/concurrency/cancellation.h"

namespace parashard {

// Graceful shutdown on SIGTERM. The signal cancels the process's work, unless a Delay holds that
// off so that the work can be saved first. Thread-safe.
class Termination {
 public:
  // While any exists, a request does not cancel. It does once the last is gone.
  class Delay {
   public:
    explicit Delay(Termination& termination);
    ~Delay();
    Delay(const Delay&) = delete;
    Delay& operator=(const Delay&) = delete;

   private:
    Termination& termination_;
  };

  explicit Termination(Cancellation& cancellation) : cancellation_(cancellation) {}

  // The caller must itself cancel when the grace period is over.
  void Request();

  // Cancelled with StoppedBy(SIGTERM) by the first request.
  const Cancellation& request() const { return request_; }
  bool is_requested() const { return !request_.status().ok(); }

  // Waits for a request or for `stop`, and gives whether there is one.
  bool AwaitRequest(const std::stop_token& stop);

 private:
  Cancellation& cancellation_;
  Cancellation request_;
  std::mutex mutex_;
  std::condition_variable_any requested_;
  int delays_ = 0;
};

}  // namespace parashard
