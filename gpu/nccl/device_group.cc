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
  explicit DeviceTask(const OperationQueue::PendingOperation& pending)
      : agreement_(pending.agreement), result_(pending.result) {}

  absl::Status Wait(const Interrupt& interrupt) override {
    // Waiting for the agreement registers this thread with deadlock detection.
    absl::Status interrupted;
    const Interrupt unless_ready = [&] {
      if (interrupt) interrupted = interrupt();
      return result_.is_ready() ? absl::CancelledError() : interrupted;
    };
    if (agreement_ != nullptr) agreement_->Wait(unless_ready).IgnoreError();
    return interrupted.ok() ? result_.Wait(interrupt) : interrupted;
  }
  bool IsCompleted() override { return result_.is_ready(); }

 private:
  const TaskPtr agreement_;
  const Future<absl::Status> result_;
};

// What the ranks compare, with no hold on the memory.
Operation WithoutData(Operation operation) {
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
    stream.queue->Stop();
    ends.push_back(stream.queue->end());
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
  const bool checks_each = checks_ == Checks::kEach;
  const std::lock_guard lock(mutex_);
  if (operation.kind == Kind::kBarrier || operation.kind == Kind::kNewGroup ||
      (checks_each && !operation.mistake.ok())) {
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
  const bool is_first = stream.queue == nullptr;
  if (is_first) stream.queue = OperationQueue::Start(world_, device_, members, self, checks_each);
  if (is_first && self == 0) MakeConnectInfo(stream);

  OperationQueue::PendingOperation pending;
  pending.what = operation.name();
  if (id() != 0) absl::StrAppend(&pending.what, " of group ", id());
  // Each agreement carries the connect info, as it is not yet known which will be the first to
  // succeed.
  if (is_first || checks_each) {
    pending.connect_info = self == 0 ? stream.connect_info : Buffer::Allocate<ConnectInfo>(1);
    pending.agreement = StartAgreement(operation, pending.connect_info);
  }
  absl::Status error = operation.mistake;
  error.Update(stream.why_no_id);
  pending.plan = error.ok() ? Plan::Make(device_, std::move(operation), members, self) : error;
  auto task = std::make_shared<DeviceTask>(pending);
  stream.queue->Push(std::move(pending));
  return task;
}

void DeviceGroup::MakeConnectInfo(Stream& stream) {
  ConnectInfo connect_info{.stream = world_.NewDeviceStream()};
  const Failure failure = device_.backend().links()->NewId(connect_info.id);
  connect_info.has_id = failure == nullptr ? 1 : 0;
  if (failure != nullptr) stream.why_no_id = Refused(device_.name(), ": ", failure.message);
  stream.connect_info = Buffer::CopyOf<ConnectInfo>({&connect_info, 1});
}

TaskPtr DeviceGroup::StartAgreement(const Operation& operation, const Buffer& connect_info) {
  Operation agreement{.kind = Kind::kBroadcast, .peer = ranks()[0]};
  if (operation.is_pairwise()) agreement = {.kind = operation.kind, .peer = operation.peer};
  const bool is_root = operation.is_pairwise() ? operation.kind == Kind::kSend : rank() == 0;
  (is_root ? agreement.inputs : agreement.outputs)
      .push_back({DataType::kUint8, {sizeof(ConnectInfo)}, connect_info});
  agreement.stands_for = std::make_shared<Operation>(
      checks_ == Checks::kEach ? WithoutData(operation)
                               : Operation{.kind = Kind::kNewGroup, .purpose = "of GPUs"});
  return host_group_.Start(std::move(agreement));
}

}  // namespace parashard
