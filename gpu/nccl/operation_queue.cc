#include "gpu/nccl/operation_queue.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace parashard {

OperationQueue::OperationQueue(World& world, Device device, std::vector<uint32_t> members, int self,
                               bool always_meets)
    : world_(world),
      device_(std::move(device)),
      members_(std::move(members)),
      self_(self),
      always_meets_(always_meets) {}

std::shared_ptr<OperationQueue> OperationQueue::Start(World& world, Device device,
                                                      std::vector<uint32_t> members, int self,
                                                      bool always_meets) {
  std::shared_ptr<OperationQueue> lane(
      new OperationQueue(world, std::move(device), std::move(members), self, always_meets));
  std::thread([held = lane, end = lane->end_]() mutable {
    held->Run();
    held.reset();  // First, so that the device's memory is back when the group has ended.
    end.Set(absl::OkStatus());
  }).detach();
  return lane;
}

void OperationQueue::Push(Job job) {
  const Future<absl::Status> outcome = job.outcome;
  const std::string what = job.what;
  if (!jobs_.Push(std::move(job))) outcome.Set(At(what, retirement_.Wait()));
}

void OperationQueue::Stop() {
  is_stopping_ = true;
  jobs_.Close();
  retirement_.Wait().IgnoreError();
}

void OperationQueue::Run() {
  absl::Status failure;
  std::optional<Job> job;
  while ((job = jobs_.Pop())) {
    absl::Status met;
    if (job->meeting) met = job->meeting->WaitAside([&] { return CheckStop(); });
    if (!always_meets_ || !absl::IsInvalidArgument(met)) failure = met.ok() ? Carry(*job) : met;
    if (!failure.ok()) break;
    job->plan = Plan();
    job->outcome.Set(met);
  }
  Retire(failure.ok() ? CheckStop() : failure);
  if (job) {
    // A meeting's error may have the name already.
    job->outcome.Set(failure.message().starts_with(job->what) ? failure : At(job->what, failure));
  }
  // No one is left to hear of an error. `job` keeps its memory until the device has let go of it.
  if (link_ != nullptr) failure.ok() ? link_->Close() : link_->Abort();
  link_.reset();
}

absl::Status OperationQueue::Carry(const Job& job) {
  const Invitation* invitation = lookout_ ? nullptr : job.invitation.As<Invitation>().data();
  if (invitation != nullptr) lookout_.emplace(world_.Watch(invitation->stream, members_));
  PS_RETURN_IF_ERROR(Own(job.plan.status()));
  PS_RETURN_IF_ERROR(CheckStop());
  PS_RETURN_IF_ERROR(lookout_->Check());
  if (invitation != nullptr) {
    Link* link = nullptr;
    if (invitation->has_id != 0) {
      const int size = static_cast<int>(members_.size());
      PS_RETURN_IF_ERROR(
          Explain(device_.backend().links()->Open(invitation->id, size, self_, link)));
    }
    link_.reset(link);
    PS_RETURN_IF_ERROR(AwaitLink());
  }
  for (const std::vector<Transfer>& batch : job.plan->batches) {
    PS_RETURN_IF_ERROR(Explain(link_->Start(*job.plan->after, batch.data(), batch.size())));
    PS_RETURN_IF_ERROR(AwaitLink());
  }
  lookout_->Advance();
  return absl::OkStatus();
}

// With no link, it waits for the error.
absl::Status OperationQueue::AwaitLink() {
  using std::chrono::steady_clock;
  // A short operation is watched without a pause. Later, pauses add at most a sixteenth.
  constexpr std::chrono::milliseconds kShort(1);
  constexpr steady_clock::duration kLongestPause = std::chrono::milliseconds(5);
  const steady_clock::time_point start = steady_clock::now();
  while (true) {
    bool is_done = false;
    if (link_ != nullptr) PS_RETURN_IF_ERROR(Explain(link_->Poll(is_done)));
    if (is_done) return absl::OkStatus();
    PS_RETURN_IF_ERROR(CheckStop());
    PS_RETURN_IF_ERROR(lookout_->Check());
    const steady_clock::duration waited = steady_clock::now() - start;
    if (waited < kShort) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 16, kLongestPause));
    }
  }
}

// A link also fails when another rank ends its own, and then says nothing of which.
absl::Status OperationQueue::Explain(Failure failure) {
  if (failure == nullptr) return absl::OkStatus();
  absl::Status own = Own(absl::InternalError(absl::StrCat(device_.name(), ": ", failure)));
  PS_RETURN_IF_ERROR(lookout_->FindCause([&] { return CheckStop(); }));
  return own;
}

absl::Status OperationQueue::CheckStop() const {
  return is_stopping_ ? absl::CancelledError("this process has left the group") : absl::OkStatus();
}

absl::Status OperationQueue::Own(const absl::Status& error) const {
  return error.ok() ? error : At(absl::StrCat("rank ", members_[self_]), error);
}

void OperationQueue::Retire(const absl::Status& reason) {
  if (lookout_) {
    lookout_->Break(
        absl::IsCancelled(reason)
            ? absl::UnavailableError(absl::StrCat("rank ", members_[self_], " has left the group"))
            : reason);
  }
  lookout_.reset();
  jobs_.Close();
  while (const std::optional<Job> job = jobs_.Pop()) job->outcome.Set(At(job->what, reason));
  retirement_.Set(reason);
}

}  // namespace parashard
