#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/future.h"
#include "communicator/cluster/role.h"
#include "coordinator/coordinator_client.h"
#include "coordinator/election/election.h"
#include "coordinator/regrouping.h"

namespace parashard {

// What a trainer of an elastic job says as it joins. proto/coordinator.fbs explains the fields.
struct ElasticJoin {
  proto::Elasticity elasticity = proto::Elasticity::None;
  uint64_t settings = 0;
  uint32_t min_size = 1;
  uint64_t run = 0;
  uint64_t generation = 0;
};

// One process's membership of a parameter-server job, through the coordinator on server 0, or that
// of a cluster. In an elastic job it lasts for one generation, and then ends with Regrouping.
//
// When the job fails anywhere, `cancellation` is cancelled with the reason. When `cancellation` is
// cancelled, every wait here returns. Report and AwaitJoined may be called from any thread, and the
// other methods from one thread at a time.
class Membership {
 public:
  // `election` is that of the role's coordinator, or null if it has none.
  Membership(const Runtime& runtime, Role role, Cancellation& cancellation,
             std::shared_ptr<Election> election = nullptr, ElasticJoin elastic = {});

  // Waits for server 0, but for no other process. A server that has a write-ahead log gives its
  // `lineage`.
  absl::Status Join(uint64_t lineage = 0);
  // The same in two halves, so that the job sees this process alive while it does other work. Not
  // for an elastic trainer.
  // The job goes on without a server that `is_replaceable`.
  void StartJoin(uint64_t lineage = 0, bool is_replaceable = false);
  absl::Status AwaitJoined(const Interrupt& interrupt = nullptr);

  // Barriers of all trainers. `label` completes "waiting for trainer 1 to ...". The job fails if
  // trainers arrive with different labels.
  absl::Status Barrier(const std::string& label) { return Gather(label, "").status(); }
  // Gives every trainer's `value`, in rank order.
  absl::StatusOr<std::vector<std::string>> Gather(const std::string& label, std::string_view value);
  // Gives the sums over all trainers, added in rank order.
  absl::StatusOr<std::vector<double>> Sum(const std::string& label, std::span<const double> values);

  // A barrier that tells later generations that the job has been found fit to start, so whatever it
  // has saved since is its own.
  absl::Status Begin();
  // Whether an earlier generation has called Begin.
  bool has_begun() const { return has_begun_; }

  // Posts this trainer's latest figures. Gives their sums over the trainers whose latest report is
  // of the same `round`, without waiting for any of them.
  absl::StatusOr<std::vector<double>> Report(uint64_t round, std::span<const double> values);

  // Waits until all trainers have left, or the job has failed.
  absl::Status AwaitEnd() { return AwaitOrCancel(ended_); }

  // Tells the job how this process ended, within a bounded time. An error ends the job for all.
  // Returns `outcome` as the others see it: with this process's name, if the error is its own.
  absl::Status Leave(const absl::Status& outcome);

  // The same for a trainer that would go on in a later generation. Returns Regrouping if there is
  // to be one, whatever the `failure` was.
  absl::Status LeaveOrRegroup(const absl::Status& failure);
  // The same for a trainer that has been told to stop. Sets `job_goes_on` if others remain.
  absl::Status LeavePreempted(const absl::Status& reason, bool& job_goes_on);

  // Once it has joined, the rank and the number of trainers are those of its generation.
  const Role& role() const { return role_; }
  // By the rank that it was started with.
  std::string name() const { return MemberName(role_.is_server, id_); }
  uint64_t generation() const { return elastic_.generation; }
  // What to join the next generation with.
  const ElasticJoin& elastic() const { return elastic_; }
  // Whether trainers were waiting to join at the last barrier.
  bool has_newcomers() const { return has_newcomers_; }

 private:
  absl::StatusOr<Message> Arrive(proto::ArriveT arrive, Buffer value);

  // Gives the coordinator's answer to `leave`, whose failure it fills in.
  absl::Status Send(proto::LeaveT leave, const absl::Status& outcome);
  absl::Status Named(const absl::Status& outcome) const;

  CoordinatorClient coordinator();
  // Leaves the channel open, as Leave still needs it.
  template <typename Result>
  Result AwaitOrCancel(const Future<Result>& future, const Interrupt& interrupt = nullptr) {
    const Cancellation::Subscription on_cancel(
        cancellation_, [&](const absl::Status& reason) { future.Set(reason); });
    return future.Wait(interrupt);
  }

  const Runtime& runtime_;
  Role role_;
  const uint32_t id_ = role_.rank;
  ElasticJoin elastic_;
  bool has_newcomers_ = false;
  bool has_begun_ = false;
  Cancellation& cancellation_;
  const std::shared_ptr<Election> election_;
  std::atomic<bool> has_joined_{false};
  uint64_t next_barrier_ = 0;
  std::atomic<bool> is_leaving_{false};
  const Future<absl::StatusOr<proto::JoinT>> joined_;
  const Future<absl::Status> ended_;
  Channel channel_;
};

}  // namespace parashard
