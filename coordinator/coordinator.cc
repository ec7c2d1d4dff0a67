#include "coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"

namespace parashard {

void Coordinator::Handle(Request request) {
  has_had_request_ = true;
  executor_->Post([this, request = std::move(request)] {
    request.responder.Name("job");
    if (const absl::Status taken = Dispatch(request); !taken.ok()) {
      context_.Reply(request.responder, taken);
    }
    FinishStep();
    // A request that is still open waits for other processes, which may need its credit.
    request.responder.ReleaseCredit();
  });
}

void Coordinator::Tick() {
  // Every server has a coordinator, but most are never used.
  if (!has_had_request_ || is_tick_queued_.exchange(true)) return;
  executor_->Post([this] {
    is_tick_queued_ = false;
    FinishStep();
  });
}

void Coordinator::Close(absl::Status reason, uint64_t client) {
  executor_->Post([this, reason = std::move(reason), client] {
    closed_ = reason;
    for (auto& [number, group] : policy_.groups_) group.End(reason);
    if (MemberGroup* group = GroupOf(client)) group->Depart(client, /*failure=*/"");
    FinishStep();
  });
}

MemberGroup* Coordinator::GroupOf(uint64_t client) const {
  for (auto& [number, group] : policy_.groups_) {
    if (group.members().contains(client)) return &group;
  }
  return nullptr;
}

absl::Status Coordinator::Dispatch(const Request& request) {
  PS_ASSIGN_OR_RETURN(const auto header, Unpack<proto::CoordinatorRequestT>(
                                             request.message.header, "a coordinator request"));
  const proto::CoordinatorOperationUnion& operation = header.operation;
  const Responder& responder = request.responder;
  const auto pending = std::ranges::find(pending_joins_, request.client,
                                         [](const PendingJoin& one) { return one.request.client; });
  if (const proto::JoinT* join = operation.AsJoin()) {
    if (pending == pending_joins_.end()) {
      pending_joins_.push_back({*join, context_.liveness.now(), request});
    } else {
      pending->request.responder = responder;
      responder.ReportWaiting(policy_.DescribeWait(request.client));
    }
    return absl::OkStatus();
  }
  const proto::LeaveT* leave = operation.AsLeave();
  const proto::ArriveT* arrive = operation.AsArrive();
  MemberGroup* group = GroupOf(request.client);
  if (leave != nullptr && pending != pending_joins_.end()) pending_joins_.erase(pending);
  if (group == nullptr && operation.AsSaving() == nullptr) {
    return Refused("this process is no member of the running job");
  }
  if (arrive != nullptr) {
    group->Arrive(request.client, *arrive, request.message.arrays, responder);
  } else if (leave != nullptr) {
    policy_.Leave(*group, request.client, *leave, responder);
  } else if (operation.AsWatch() != nullptr) {
    group->Watch(request.client, responder);
  } else {
    context_.Reply(responder, policy_.Answer(operation, request));
  }
  return absl::OkStatus();
}

bool Coordinator::TryToAdmit(const PendingJoin& pending) {
  const auto& [client, message, responder] = pending.request;
  const Seconds recently = context_.liveness.now() - 3 * context_.runtime.timeouts.heartbeat();
  const std::optional<Seconds> heard = context_.liveness.LastHeard(client);
  // A process that has given up meanwhile must not take a rank. One that is dead is forgotten.
  if (heard < recently) return !heard;
  if (GroupOf(client) == nullptr) {
    const std::optional<absl::Status> admitted =
        closed_.ok() ? policy_.Admit(client, pending.join, pending.since) : closed_;
    if (admitted && !admitted->ok()) context_.Reply(responder, *admitted);
    if (admitted != absl::OkStatus()) return admitted.has_value();
  }
  MemberGroup& group = *GroupOf(client);
  Buffer header = Pack(group.members().at(client).join);
  if (message.arrays.empty()) {
    context_.Reply(responder, Message{std::move(header)});
  } else {
    group.Arrive(client, {.number = 0, .label = "start"}, message.arrays, responder,
                 std::move(header));
  }
  return true;
}

void Coordinator::FinishStep() {
  for (auto& [number, group] : policy_.groups_) group.Review();
  policy_.AfterReview();
  pending_joins_.remove_if([this](const PendingJoin& pending) { return TryToAdmit(pending); });
  if ((context_.is_dirty || context_.has_passed_barrier) && commit_status_.ok()) {
    if (const absl::Status committed = policy_.Commit(); !absl::IsUnavailable(committed)) {
      context_.is_dirty = context_.has_passed_barrier = false;
      commit_status_ = committed;
    } else if (context_.is_dirty) {
      return;  // The store is away. The replies wait for a later step.
    }
  }
  for (const auto& [responder, reply] : std::exchange(context_.outbox, {})) {
    if (commit_status_.ok()) responder.Reply(reply);
  }
}

}  // namespace parashard
