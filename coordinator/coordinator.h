#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/concurrency/executor.h"
#include "communicator/transport/calls/listener.h"
#include "coordinator/member_group.h"

namespace parashard {

// What differs between the uses of a coordinator: which groups exist, who may join them, and where
// their state goes. The policies are JobPolicy for parameter-server jobs, the one in rendezvous.cc
// for RPC workers, collectives and launchers, and ClientGroups for the clients of services.
//
// The virtual methods run on the coordinator's thread.
class GroupPolicy {
 public:
  // Both must outlive this.
  GroupPolicy(const Runtime& runtime, const Liveness& liveness) : context_{runtime, liveness} {}
  virtual ~GroupPolicy() = default;

  // Adds `client`, which has been asking since the time `since`, to a group, or gives the reason to
  // refuse it. Gives nothing to be asked again later.
  virtual std::optional<absl::Status> Admit(uint64_t client, const proto::JoinT& join,
                                            Seconds since) = 0;

  // What a client hears while Admit gives it nothing.
  virtual std::string DescribeWait(uint64_t /*client*/) const {
    return "waiting to see whether the job before is still alive";
  }

  virtual void Leave(MemberGroup& group, uint64_t client, const proto::LeaveT& leave,
                     const Responder& responder) {
    group.Leave(client, leave, responder);
  }

  // Runs in each step, after the groups have been reviewed.
  virtual void AfterReview() {}

  // Stores or publishes the groups after they have changed, before any reply tells of the change.
  // After Unavailable it is called again. After any other error, the coordinator answers nothing
  // more.
  virtual absl::Status Commit() { return absl::OkStatus(); }

  // Answers the operations that are not about membership or barriers.
  virtual absl::StatusOr<Message> Answer(const proto::CoordinatorOperationUnion&, const Request&) {
    return Invalid("this coordinator has no such operation");
  }

 protected:
  friend class Coordinator;

  GroupContext context_;
  std::map<uint64_t, MemberGroup> groups_;  // By a number that the policy chooses.
};

// The coordination service: group membership, failure detection and barriers. It is on no data
// path.
//
// It is a single-threaded state machine with a thread of its own. The network thread only queues
// requests and ticks, so a slow disk delays no heartbeat. Each step applies a request or a tick,
// commits what has changed, and only then sends its replies.
class Coordinator final : public Service {
 public:
  // `policy` must outlive this. The listener must be stopped before this is destroyed, and
  // destroyed after it.
  explicit Coordinator(GroupPolicy& policy,
                       std::unique_ptr<Executor> executor = NewThreadExecutor())
      : policy_(policy), context_(policy.context_), executor_(std::move(executor)) {}
  ~Coordinator() override { executor_->Stop(); }

  void Handle(Request request) override;
  void Tick() override;

  // Fails all barriers and joins with `reason`, from now on. `client`, which has asked for that,
  // leaves its group. Thread-safe.
  void Close(absl::Status reason, uint64_t client);

 private:
  struct PendingJoin {
    proto::JoinT join;
    Seconds since;
    Request request;
  };

  // Null if `client` is a member of no group.
  MemberGroup* GroupOf(uint64_t client) const;
  absl::Status Dispatch(const Request& request);
  // Gives whether the join is settled.
  bool TryToAdmit(const PendingJoin& pending);
  void FinishStep();

  GroupPolicy& policy_;
  GroupContext& context_;
  std::list<PendingJoin> pending_joins_;  // The oldest first.
  absl::Status commit_status_;
  absl::Status closed_;
  std::atomic<bool> has_had_request_{false};
  std::atomic<bool> is_tick_queued_{false};
  const std::unique_ptr<Executor> executor_;
};

}  // namespace parashard
