#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "communicator/collective/messaging/mailboxes.h"

namespace parashard {

// The sizes by which algorithms are chosen. All ranks must have the same.
struct CollectiveTuning {
  // The eager protocol: inputs travel with the agreement, if a rank then sends no more than this.
  size_t eager_bytes = 256 << 10;
  // Otherwise they move in steps, in which a rank sends about this much on each of two hops.
  size_t step_bytes = 512 << 10;
};

// The ranks that take part in one operation. A member is an index into `members`.
struct Participants {
  size_t size() const { return members.size(); }

  Mailboxes& mailboxes;
  const CollectiveTuning& tuning;
  OperationId operation_id;
  const std::vector<uint32_t>& members;  // Global ranks.
  size_t self;
};

}  // namespace parashard
