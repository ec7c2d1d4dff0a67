#pragma once

#include <optional>
#include <string>
#include <vector>

#include "communicator/collective/messaging/participants.h"
#include "communicator/collective/operation.h"

namespace parashard {

struct Agreement {
  // The same on all ranks. If it is an error, nothing has changed and the stream can go on.
  absl::Status verdict;
  // Each member's inputs, if all were small enough to come along.
  std::optional<std::vector<Frames>> inputs;
};

// Has every member learn what every other is about to do, in log2(members) steps. `what` names the
// operation in notices. When this returns, no input of `operation` is still being sent.
absl::StatusOr<Agreement> Agree(const Participants& party, const Operation& operation,
                                const std::string& what);

}  // namespace parashard
