#include "communicator/collective/host_group.h"

#include <utility>

#include "communicator/collective/algorithms/transfer.h"

namespace parashard {
namespace {

class HostTask final : public Task {
 public:
  HostTask(std::shared_ptr<WaitRegistry> waits, StreamId stream)
      : waits_(std::move(waits)), stream_(stream) {}

  absl::Status Wait(const Interrupt& interrupt) override {
    waits_->SetAwaited(stream_);
    absl::Status status = result.Wait(interrupt);
    waits_->SetAwaited(std::nullopt);
    return status;
  }
  absl::Status WaitInBackground(const Interrupt& interrupt) override {
    return result.Wait(interrupt);
  }
  bool IsCompleted() override { return result.is_ready(); }

  const Future<absl::Status> result;

 private:
  const std::shared_ptr<WaitRegistry> waits_;
  const StreamId stream_;
};

}  // namespace

HostGroup::HostGroup(Mailboxes& mailboxes, const CollectiveTuning& tuning, uint32_t id,
                     std::vector<uint32_t> ranks)
    : Group(id, std::move(ranks), mailboxes.mesh().rank()),
      mailboxes_(mailboxes),
      tuning_(tuning) {}

HostGroup::~HostGroup() {
  for (auto& [id, stream] : streams_) {
    const Future<absl::Status> drained;
    stream.executor->Post([drained] { drained.Set(absl::OkStatus()); });
    drained.Wait().IgnoreError();
  }
}

TaskPtr HostGroup::Launch(Operation operation) {
  StreamId name{id()};
  const bool receives = operation.kind == Operation::Kind::kRecv;
  if (operation.is_pairwise()) {
    name.sender = static_cast<int32_t>(global_rank());
    name.receiver = static_cast<int32_t>(operation.peer);
    if (receives) std::swap(name.sender, name.receiver);
  }
  const std::lock_guard lock(mutex_);
  Stream& stream = streams_[name];
  if (stream.executor == nullptr) {
    stream = {ranks(), static_cast<size_t>(rank()), 0, NewThreadExecutor()};
    if (operation.is_pairwise()) {
      stream.members = {static_cast<uint32_t>(name.sender), static_cast<uint32_t>(name.receiver)};
      stream.self = receives ? 1 : 0;
    }
  }
  const Participants participants{
      mailboxes_, tuning_, {name, stream.operations++}, stream.members, stream.self};
  std::string what(operation.name());
  if (id() != 0) absl::StrAppend(&what, " of group ", id());
  auto task = std::make_shared<HostTask>(mailboxes_.waits(), name);
  mailboxes_.waits()->Started(name);
  stream.executor->Post([participants, what, result = task->result,
                         pending = std::make_shared<Operation>(std::move(operation))] {
    const absl::Status status = Perform(participants, std::move(*pending), what);
    participants.mailboxes.waits()->Finished(participants.operation_id.stream);
    result.Set(status);
  });
  return task;
}

}  // namespace parashard
