#pragma once

// Leader election among the processes that can run a cluster's coordinator, and its stored state.

#include <memory>
#include <optional>
#include <string>

#include "common/buffer.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

// Where a coordinator keeps its state, by key, during one term as the leader. Each call blocks for
// a bounded time. The code Unavailable means that the store is away: a write may or may not take
// effect, but never after a later write of its key has succeeded. Any other error is final.
// Thread-safe.
class CoordinatorStore {
 public:
  virtual ~CoordinatorStore() = default;

  // Empty if the key has never been written.
  virtual absl::StatusOr<Buffer> Read(const std::string& key) = 0;

  // Durable once it returns. Fails with Aborted if another leader has been elected.
  virtual absl::Status Write(const std::string& key, const Buffer& value) = 0;
};

// Tells a process which one runs the coordinator. No method blocks. Thread-safe.
class Election {
 public:
  virtual ~Election() = default;

  // The last leader that was seen, if any. An error is final, as for a wrong password.
  virtual absl::StatusOr<std::optional<Endpoint>> leader() = 0;

  // Why the leader cannot be looked up at present, for messages. Empty if it can.
  virtual std::string outage() { return ""; }

  // Makes this process, which listens at `own`, a candidate for as long as this object lives.
  virtual void Campaign(const Endpoint& own) = 0;

  // Null unless this process is the leader, as far as it knows. Each term has its own object.
  virtual std::shared_ptr<CoordinatorStore> term() = 0;

  // What --coordinator would name it by. It has no password.
  virtual std::string url() const = 0;
};

}  // namespace parashard
