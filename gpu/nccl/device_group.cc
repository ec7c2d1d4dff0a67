#include "gpu/nccl/device_group.h"

#include <chrono>
#include <utility>
#include <vector>

#include "gpu/nccl/operation_queue.h"

namespace parashard {
namespace {

using Kind = Operation::Kind;

class DeviceTask final : public Task {
 public:
  explicit DeviceTask(const OperationQueue::Job& job)
      : meeting_(job.meeting), outcome_(job.outcome) {}

  absl::Status Wait(const Interrupt& interrupt) override {
    // Waiting for the host's part lets the ranks find out if they wait for each other.
    absl::Status interrupted;
    const Interrupt unless_moot = [&] {
      if (interrupt) interrupted = interrupt();
      return outcome_.is_ready() ? absl::CancelledError() : interrupted;
    };
    if (meeting_ != nullptr) meeting_->Wait(unless_moot).IgnoreError();
    return interrupted.ok() ? outcome_.Wait(interrupt) : interrupted;
  }
  bool IsCompleted() override { return outcome_.is_ready(); }

 private:
  const TaskPtr meeting_;
  const Future<absl::Status> outcome_;
};

// What the ranks compare, with no hold on the memory.
Operation Outline(Operation operation) {
  for (std::vector<Tensor>* tensors : {&operation.inputs, &operation.outputs}) {
    for (Tensor& tensor : *tensors) tensor.data = {};
  }
  operation.purpose = "on a GPU";
  return operation;
}

}  // namespace

DeviceGroup::DeviceGroup(World& world, Group& host_group, Device device, Checks checks)
    : Group(host_group.id(), host_group.ranks(), world.all().rank()),
      world_(world),
      host_group_(host_group),
      device_(std::move(device)),
      checks_(checks) {}

DeviceGroup::~DeviceGroup() {
  std::vector<Future<absl::Status>> ends;
  for (const auto& [name, stream] : streams_) {
    stream.lane->Stop();
    ends.push_back(stream.lane->end());
  }
  streams_.clear();
  // Ending a link may wait for ranks that are frozen or busy. Its thread then goes on alone.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  const Interrupt when_late = [&] {
    return std::chrono::steady_clock::now() < deadline ? absl::OkStatus() : absl::CancelledError();
  };
  for (const Future<absl::Status>& end : ends) end.Wait(when_late).IgnoreError();
}

TaskPtr DeviceGroup::Launch(Operation operation) {
  const bool always_meets = checks_ == Checks::kEach;
  const std::lock_guard lock(mutex_);
  if (operation.kind == Kind::kBarrier || operation.kind == Kind::kNewGroup ||
      (always_meets && !operation.mistake.ok())) {
    return host_group_.Start(std::move(operation));
  }
  StreamId name;
  std::vector<uint32_t> members = ranks();
  int self = rank();
  if (operation.is_pairwise()) {
    self = operation.kind == Kind::kSend ? 0 : 1;
    members.assign(2, static_cast<uint32_t>(operation.peer));
    members[self] = global_rank();
    name = {id(), static_cast<int32_t>(members[0]), static_cast<int32_t>(members[1])};
  }
  Stream& stream = streams_[name];
  const bool is_first = stream.lane == nullptr;
  if (is_first) stream.lane = OperationQueue::Start(world_, device_, members, self, always_meets);
  if (is_first && self == 0) Invite(stream);

  OperationQueue::Job job;
  job.what = operation.name();
  if (id() != 0) absl::StrAppend(&job.what, " of group ", id());
  // Each meeting has the invitation, as it is not yet known which will be the first to succeed.
  if (is_first || always_meets) {
    job.invitation = self == 0 ? stream.invitation : Buffer::Allocate<Invitation>(1);
    job.meeting = Meet(operation, job.invitation);
  }
  absl::Status obstacle = operation.mistake;
  obstacle.Update(stream.why_no_id);
  job.plan = obstacle.ok() ? Plan::Make(device_, std::move(operation), members, self) : obstacle;
  auto task = std::make_shared<DeviceTask>(job);
  stream.lane->Push(std::move(job));
  return task;
}

void DeviceGroup::Invite(Stream& stream) {
  Invitation invitation{.stream = world_.NewForeignStream()};
  const Failure failure = device_.backend().links()->NewId(invitation.id);
  invitation.has_id = failure == nullptr ? 1 : 0;
  if (failure != nullptr) stream.why_no_id = Refused(device_.name(), ": ", failure);
  stream.invitation = Buffer::CopyOf<Invitation>({&invitation, 1});
}

TaskPtr DeviceGroup::Meet(const Operation& operation, const Buffer& invitation) {
  Operation meeting{.kind = Kind::kBroadcast, .peer = ranks()[0]};
  if (operation.is_pairwise()) meeting = {.kind = operation.kind, .peer = operation.peer};
  const bool invites = operation.is_pairwise() ? operation.kind == Kind::kSend : rank() == 0;
  (invites ? meeting.inputs : meeting.outputs)
      .push_back({DataType::kUint8, {sizeof(Invitation)}, invitation});
  meeting.stands_for = std::make_shared<Operation>(
      checks_ == Checks::kEach ? Outline(operation)
                               : Operation{.kind = Kind::kNewGroup, .purpose = "of GPUs"});
  return host_group_.Start(std::move(meeting));
}

}  // namespace parashard
