#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/clock.h"
#include "common/status.h"

namespace parashard {

// A wait calls this many times a second, on the waiting thread, and gives up with the first error
// that it returns. May be null.
using Interrupt = std::function<absl::Status()>;

// Waits on `changed` until `is_done()`. `lock` is not held while `interrupt` runs.
template <typename Predicate>
absl::Status Await(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                   Predicate is_done, const Interrupt& interrupt) {
  constexpr std::chrono::milliseconds kPollInterval(20);
  if (!interrupt) changed.wait(lock, is_done);
  while (!changed.wait_for(lock, kPollInterval, is_done)) {
    lock.unlock();
    absl::Status status = interrupt();
    lock.lock();
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

// Returns once `clock` has moved on by `time`.
inline absl::Status Sleep(const Clock& clock, Seconds time, const Interrupt& interrupt) {
  for (const Seconds end = clock.Now() + time; clock.Now() < end;) {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    std::this_thread::sleep_for(Seconds(0.01));
  }
  return absl::OkStatus();
}

// Also gives DeadlineExceeded, with `message`, once `limit` has passed from now.
inline Interrupt WithDeadline(Interrupt interrupt, const Clock& clock, Seconds limit,
                              std::string message = "the time is up") {
  return [interrupt = std::move(interrupt), &clock, end = clock.Now() + limit,
          message = std::move(message)] {
    if (interrupt) PS_RETURN_IF_ERROR(interrupt());
    return clock.Now() < end ? absl::OkStatus() : absl::DeadlineExceededError(message);
  };
}

}  // namespace parashard
