#pragma once

#include <optional>
#include <string>
#include <vector>

#include "communicator/collective/messaging/participants.h"
#include "communicator/collective/operation.h"

namespace parashard {

struct Agreement {
  // The same on all ranks. If it is an error, nothing has changed and the stream can go on.
  absl::Status status;
  // Each member's inputs, if all were small enough to be sent eagerly.
  std::optional<std::vector<Frames>> inputs;
};

// Checks that all members are about to run the same operation, by an all-gather of their intents in
// log2(members) steps. `what` names the operation in log lines. When this returns, no input of
// `operation` is still being sent.
absl::StatusOr<Agreement> Agree(const Participants& participants, const Operation& operation,
                                const std::string& what);

}  // namespace parashard
