#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "common/concurrency/interrupt.h"

namespace parashard {

// A sliding window on the sender's side. It numbers the calls to one peer, and blocks the caller
// while too many bytes are unanswered, so that a fast sender's own memory stays bounded. Table
// sessions, RPC and service clients all use it. The receiver's memory is bounded by CreditWindow.
//
// Thread-safe.
class SendWindow {
 public:
  // A call that is larger than `max_bytes` is sent alone. No call is numbered `max_span` or more
  // beyond the oldest unanswered one.
  explicit SendWindow(size_t max_bytes, uint64_t max_span = UINT64_MAX)
      : max_bytes_(max_bytes), max_span_(max_span) {}

  // Waits until the call fits, and returns its sequence number, which counts from 1. Each `depth`
  // of nested calls has `max_bytes` of its own, as the calls in flight may be waiting for this one.
  // Fails only if it is interrupted or the window is closed, and then takes nothing.
  absl::StatusOr<uint64_t> Acquire(size_t bytes, const Interrupt& interrupt = nullptr,
                                   uint32_t depth = 0);
  void Release(uint64_t sequence);

  // The highest sequence number in flight, or 0 if there is none.
  uint64_t newest() const;

  // Waits until no call is in flight, and returns how many had been made by then.
  absl::StatusOr<uint64_t> AwaitEmpty(const Interrupt& interrupt);

  // Numbers calls from 1 again. The window must be empty.
  void Reset();
  // Fails the waiting calls of Acquire, and all later ones, with `reason`.
  void Close(const absl::Status& reason);

 private:
  struct Call {
    size_t bytes;
    uint32_t depth;
  };

  const size_t max_bytes_;
  const uint64_t max_span_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t next_sequence_ = 1;
  std::map<uint64_t, Call> in_flight_;  // By sequence number.
  std::map<uint32_t, size_t> bytes_;    // In flight, by depth.
  absl::Status closed_;
};

}  // namespace parashard
