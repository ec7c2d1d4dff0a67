#pragma once

#include <cstddef>
#include <string_view>

#include "proto/envelope_generated.h"

namespace parashard {

// Whether a service's calls need credit. Those of the others must get through a window that is full
// of requests which wait for them, and their senders make only a few at a time.
inline bool NeedsCredit(proto::Service service) {
  return service != proto::Service::Placement && service != proto::Service::Replication;
}

// One admitted call's share of a CreditWindow. It covers the request and then the reply, and goes
// back to the window when this is destroyed. Thread-safe.
class Credit {
 public:
  virtual ~Credit() = default;

  // Sets the call's label in metrics. `operation` must have static storage duration.
  virtual void SetOperation(std::string_view operation) = 0;
  // Returns the credit to the window early.
  virtual void Release() = 0;
  // Records the reply in metrics, on the caller's thread. The credit then covers the reply until
  // the socket has sent it.
  virtual void Answer(bool is_success, size_t reply_bytes) = 0;

  // The bytes of arrays that the request has announced for its reply.
  virtual size_t reply_limit() const = 0;
};

}  // namespace parashard
