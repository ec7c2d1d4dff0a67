#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "common/concurrency/future.h"
#include "coordinator/membership.h"

namespace parashard {

// The membership of a trainer that may never need its servers. It joins in the background, so that
// the job knows it to be alive, and nothing waits for that until it has to. Thread-safe.
class TrainerLink {
 public:
  TrainerLink(const Runtime& runtime, Role role);
  ~TrainerLink() { Abort(); }

  // Fails once the job has.
  absl::Status AwaitJoined(const Interrupt& interrupt) const;

  // Gives `meet(membership)`, once this has joined and no other meeting is under way.
  template <typename Meet>
  auto Attend(Meet meet) -> decltype(meet(std::declval<Membership&>())) {
    PS_RETURN_IF_ERROR(AwaitJoined(nullptr));
    const std::lock_guard lock(meeting_);
    return meet(membership_);
  }

  // An error ends the job for all. Takes a short time, even if no server was ever there.
  void Leave(const absl::Status& outcome);
  void Abort() { cancellation_->Cancel(Refused("this process has left its job")); }

  // Cancelled when the job fails, or this leaves it.
  const std::shared_ptr<Cancellation>& cancellation() const { return cancellation_; }

 private:
  const Runtime& runtime_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  Membership membership_;
  std::mutex meeting_;
  const Future<absl::Status> joined_;
  std::jthread joiner_;
};

}  // namespace parashard
