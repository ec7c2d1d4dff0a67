#pragma once

#include <string>

#include "communicator/collective/messaging/participants.h"
#include "communicator/collective/operation.h"

namespace parashard {

// Carries out one member's part of a checked operation on host memory. Reductions go in rank
// order whichever algorithm is chosen, so their bits depend on neither the rank nor the size.
// A failure that leaves the stream out of step breaks it, for all members.
absl::Status Perform(const Participants& participants, Operation operation,
                     const std::string& what);

}  // namespace parashard
