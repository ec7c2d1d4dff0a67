#include "gpu/nccl/operation_queue.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace parashard {

OperationQueue::OperationQueue(World& world, Device device, std::vector<uint32_t> members, int self,
                               bool checks_each)
    : world_(world),
      device_(std::move(device)),
      members_(std::move(members)),
      self_(self),
      checks_each_(checks_each) {}

std::shared_ptr<OperationQueue> OperationQueue::Start(World& world, Device device,
                                                      std::vector<uint32_t> members, int self,
                                                      bool checks_each) {
  std::shared_ptr<OperationQueue> queue(
      new OperationQueue(world, std::move(device), std::move(members), self, checks_each));
  std::thread([held = queue, end = queue->end_]() mutable {
    held->Run();
    held.reset();  // First, so that the device's memory is back when the group has ended.
    end.Set(absl::OkStatus());
  }).detach();
  return queue;
}

void OperationQueue::Push(PendingOperation pending) {
  const Future<absl::Status> result = pending.result;
  const std::string what = pending.what;
  if (!pending_.Push(std::move(pending))) result.Set(At(what, closed_.Wait()));
}

void OperationQueue::Stop() {
  is_stopping_ = true;
  pending_.Close();
  closed_.Wait().IgnoreError();
}

void OperationQueue::Run() {
  absl::Status failure;
  std::optional<PendingOperation> pending;
  while ((pending = pending_.Pop())) {
    absl::Status agreed;
    if (pending->agreement)
      agreed = pending->agreement->WaitInBackground([&] { return CheckStop(); });
    if (!checks_each_ || !absl::IsInvalidArgument(agreed))
      failure = agreed.ok() ? Execute(*pending) : agreed;
    if (!failure.ok()) break;
    pending->plan = Plan();
    pending->result.Set(agreed);
  }
  CloseQueue(failure.ok() ? CheckStop() : failure);
  // The agreement's error may name the operation already.
  if (pending) pending->result.Set(AtSubject(pending->what, failure));
  // No one is left to hear of an error. `pending` keeps its memory while the device may use it.
  if (link_ != nullptr) failure.ok() ? link_->Close() : link_->Abort();
  link_.reset();
}

absl::Status OperationQueue::Execute(const PendingOperation& pending) {
  const ConnectInfo* connect_info =
      monitor_ ? nullptr : pending.connect_info.As<ConnectInfo>().data();
  if (connect_info != nullptr) monitor_.emplace(world_.Watch(connect_info->stream, members_));
  PS_RETURN_IF_ERROR(WithRank(pending.plan.status()));
  PS_RETURN_IF_ERROR(CheckStop());
  PS_RETURN_IF_ERROR(monitor_->Check());
  if (connect_info != nullptr) {
    Link* link = nullptr;
    if (connect_info->has_id != 0) {
      const int size = static_cast<int>(members_.size());
      PS_RETURN_IF_ERROR(
          Diagnose(device_.backend().links()->Open(connect_info->id, size, self_, link)));
    }
    link_.reset(link);
    PS_RETURN_IF_ERROR(AwaitLink());
  }
  for (const std::vector<Transfer>& batch : pending.plan->batches) {
    PS_RETURN_IF_ERROR(Diagnose(link_->Start(*pending.plan->after, batch.data(), batch.size())));
    PS_RETURN_IF_ERROR(AwaitLink());
  }
  monitor_->Advance();
  return absl::OkStatus();
}

// If the first rank could not make an id, there is no link, and this waits for that rank's error.
absl::Status OperationQueue::AwaitLink() {
  using std::chrono::steady_clock;
  // A short operation is watched without a pause. Later, pauses add at most a sixteenth.
  constexpr std::chrono::milliseconds kShort(1);
  constexpr steady_clock::duration kLongestPause = std::chrono::milliseconds(5);
  const steady_clock::time_point start = steady_clock::now();
  while (true) {
    bool is_done = false;
    if (link_ != nullptr) PS_RETURN_IF_ERROR(Diagnose(link_->Poll(is_done)));
    if (is_done) return absl::OkStatus();
    PS_RETURN_IF_ERROR(CheckStop());
    PS_RETURN_IF_ERROR(monitor_->Check());
    const steady_clock::duration waited = steady_clock::now() - start;
    if (waited < kShort) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 16, kLongestPause));
    }
  }
}

// A link also fails when another rank ends its own, and then says nothing of which.
absl::Status OperationQueue::Diagnose(Failure failure) {
  if (failure == nullptr) return absl::OkStatus();
  absl::Status own =
      WithRank(absl::InternalError(absl::StrCat(device_.name(), ": ", failure.message)));
  PS_RETURN_IF_ERROR(monitor_->FindCause([&] { return CheckStop(); }));
  return own;
}

absl::Status OperationQueue::CheckStop() const {
  return is_stopping_ ? absl::CancelledError("this process has left the group") : absl::OkStatus();
}

absl::Status OperationQueue::WithRank(const absl::Status& error) const {
  return error.ok() ? error : At(absl::StrCat("rank ", members_[self_]), error);
}

void OperationQueue::CloseQueue(const absl::Status& reason) {
  if (monitor_) {
    monitor_->Break(
        absl::IsCancelled(reason)
            ? absl::UnavailableError(absl::StrCat("rank ", members_[self_], " has left the group"))
            : reason);
  }
  monitor_.reset();
  pending_.Close();
  while (const std::optional<PendingOperation> pending = pending_.Pop())
    pending->result.Set(At(pending->what, reason));
  closed_.Set(reason);
}

}  // namespace parashard
