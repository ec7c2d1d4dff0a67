#pragma once

#include <memory>
#include <string>

#include "gpu/pass/split_pass.h"
#include "python/binding/support/parts.h"

namespace parashard::python {

// The device that a trainer's passes run on, and its link to those of the others.
struct Place {
  // Errors of these four kinds are the same on all trainers. After any other, they are out of
  // step.
  absl::Status Watch(const absl::Status& status) const {
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsFailedPrecondition(status) &&
        !absl::IsOutOfRange(status) && !absl::IsResourceExhausted(status)) {
      ranks->Abort(status);
    }
    return status;
  }

  std::shared_ptr<World> world;
  std::unique_ptr<PassRanks> ranks;
  uint64_t memory = 0;
  Carryover carryover;
  std::string notice;
};
using PassDevice = Closable<Place>;

}  // namespace parashard::python
