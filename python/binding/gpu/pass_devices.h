#pragma once

#include <memory>
#include <string>

#include "gpu/pass/split_pass.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {

// The device that a trainer's passes run on, and its link to those of the others.
struct DeviceState {
  // Returns `status`. Errors with these four codes occur on all trainers alike. Any other leaves
  // them out of step, so it aborts their link.
  absl::Status AbortIfLocal(const absl::Status& status) const {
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
using PassDevice = Closable<DeviceState>;

}  // namespace parashard::python
