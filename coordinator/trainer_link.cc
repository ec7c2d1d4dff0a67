#include "coordinator/trainer_link.h"

#include <utility>

namespace parashard {

TrainerLink::TrainerLink(const Runtime& runtime, Role role)
    : runtime_(runtime), membership_(runtime, std::move(role), *cancellation_), joiner_([this] {
        const absl::Status status = membership_.Join();
        cancellation_->Check(status);
        joined_.Set(status);
      }) {}

absl::Status TrainerLink::AwaitJoined(const Interrupt& interrupt) const {
  PS_RETURN_IF_ERROR(joined_.Wait(interrupt));
  return cancellation_->status();
}

void TrainerLink::Leave(const absl::Status& outcome) {
  constexpr Seconds kTimeToJoin(1);
  joined_.Wait(WithDeadline(nullptr, runtime_.clock, kTimeToJoin)).IgnoreError();
  const absl::Status earlier = cancellation_->status();
  Abort();
  joined_.Wait().IgnoreError();
  const std::lock_guard lock(meeting_);
  membership_.Leave(earlier.ok() ? outcome : earlier).IgnoreError();
}

}  // namespace parashard
