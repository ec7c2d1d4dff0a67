#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "common/concurrency/future.h"
#include "communicator/cluster/role.h"
#include "communicator/transport/calls/channel.h"

namespace parashard {

// One process's membership of a job, through the store on server 0.
//
// When the job fails anywhere, `cancellation` is cancelled with the reason; and when it is
// cancelled, whatever waits here returns. Report may be called from any thread, the rest from
// one at a time.
class Membership {
 public:
  Membership(const Runtime& runtime, Role role, Cancellation& cancellation);

  // Waits for server 0, but for no one else. A server that has a log gives its `lineage`.
  absl::Status Join(uint64_t lineage = 0);

  // Meetings of all trainers. `label` completes "waiting for trainer 1 to ...". Trainers that
  // come with different labels end the job.
  absl::Status Barrier(const std::string& label) { return Gather(label, "").status(); }
  // Every trainer's `value`, in rank order.
  absl::StatusOr<std::vector<std::string>> Gather(const std::string& label, std::string_view value);
  // The sums over all trainers, added in rank order.
  absl::StatusOr<std::vector<double>> Sum(const std::string& label, std::span<const double> values);

  // Posts this trainer's latest figures, and gives their sums over all trainers' latest of
  // the same `round`, without waiting for anyone.
  absl::StatusOr<std::vector<double>> Report(uint64_t round, std::span<const double> values);

  // Waits until all trainers have left, or the job has failed.
  absl::Status AwaitEnd();

  // Tells the job how this process ended, in a bounded time; an error ends it for all.
  // Returns the outcome as the job tells it: with this process's name, if the error is its own.
  absl::Status Leave(const absl::Status& outcome);

  const Role& role() const { return role_; }

 private:
  template <typename Operation>
  absl::StatusOr<Message> Call(Operation operation, Frames arrays = {});
  absl::StatusOr<Message> Meet(const std::string& label, bool sum, Buffer value);
  template <typename Result>
  Result AwaitOrCancel(const Future<Result>& future);

  const Runtime& runtime_;
  const Role role_;
  Cancellation& cancellation_;
  bool has_joined_ = false;
  uint64_t meetings_ = 0;
  std::atomic<bool> is_leaving_{false};
  const Future<absl::Status> ended_;
  Channel channel_;
};

}  // namespace parashard
