#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "communicator/transport/calls/channel.h"

namespace parashard {

struct CallOptions {
  // The call fails with DeadlineExceeded after this long. It may run all the same.
  std::optional<Seconds> timeout;
  Interrupt interrupt;
};

// Bounds the calls that are in flight to one peer. It must outlive its channel. Thread-safe.
class CallWindow {
 public:
  // One call may be larger, if it is alone.
  static constexpr size_t kMostBytes = 256 << 20;

  // Gives the call's number on `channel`. If this fails, `on_reply` does not run. Each `depth` of
  // nesting has room of its own, as the calls in flight may be waiting for this one.
  absl::StatusOr<uint64_t> Call(const Clock& clock, Channel& channel, proto::Service service,
                                Message request, const CallOptions& options, uint32_t depth,
                                Channel::ReplyCallback on_reply);

  // Gives how many calls had been made at a moment when none was in flight.
  absl::StatusOr<uint64_t> AwaitEmpty(const Interrupt& interrupt);

  // Fails the calls that wait for room, and all later ones.
  void Close(const absl::Status& reason);

 private:
  std::mutex mutex_;
  std::condition_variable shrunk_;
  std::map<uint32_t, size_t> bytes_;  // By depth, and never 0.
  absl::Status closed_;
  uint64_t calls_ = 0;
};

}  // namespace parashard
