#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "communicator/transport/calls/responder.h"

namespace parashard {

// The requests that wait for a thread. A resend replaces the earlier copy of its call, so the
// clients' windows bound this queue however long the wait lasts. Thread-safe.
class Inbox {
 public:
  using Call = std::pair<uint64_t, uint64_t>;  // The client's id and its call number.

  // Returns the request's call, or nothing if that call was already waiting.
  std::optional<Call> Put(Request request) {
    const Call call(request.client, request.responder.call());
    const std::lock_guard lock(mutex_);
    return requests_.insert_or_assign(call, std::move(request)).second ? std::optional(call)
                                                                       : std::nullopt;
  }

  Request Take(const Call& call) {
    const std::lock_guard lock(mutex_);
    return std::move(requests_.extract(call).mapped());
  }

 private:
  std::mutex mutex_;
  std::map<Call, Request> requests_;
};

}  // namespace parashard
