#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/server_folder_generated.h"
#include "server/partition/sessions.h"
#include "server/rows/row_work.h"

namespace parashard {

struct PendingPush {
  PushWork work;
  Change change;
};

// The step barrier of synchronous training, and the staleness bound of asynchronous training. It
// counts the steps of each group of trainers. It holds a sync push until every trainer has sent
// that step, and a pull until the steps that it names are applied.
//
// The steps of an elastic job are numbered across its groups. When a trainer dies in mid-push, some
// partitions have applied that step and some have not. The next generation repeats it, and those
// that have it skip it.
//
// Not thread-safe.
class StepGroups {
 public:
  // Must order the step before whatever is served after it returns.
  using ApplyStep = std::function<void(std::vector<PendingPush>)>;
  // Called once: with OK when the pull may run, or with why it never will.
  using ReleasePull = std::function<void(const absl::Status&, const PartitionResponder&)>;

  explicit StepGroups(ApplyStep apply) : apply_(std::move(apply)) {}

  // Gives `reply` a result, unless this fails. A call that fails changes nothing.
  absl::Status Begin(uint64_t client, const proto::BeginStepsT& begin, CachedReply& reply);
  absl::Status End(uint64_t client, uint64_t group);

  // Fails the numbered groups, as `generation` takes over from them. Returns the number after the
  // last step that was applied, or 0.
  absl::StatusOr<uint64_t> Fence(uint64_t generation);

  // Adds a push that stands for `steps` steps. Unless this fails, its reply gets a result, now or
  // later.
  absl::Status AddPush(uint64_t client, uint64_t group, uint64_t steps, PendingPush pending);

  void AwaitSteps(uint64_t client, uint64_t group, uint64_t min_steps,
                  const PartitionResponder& responder, ReleasePull release);

  // Whom the client's held push waits for, or nothing if none is held.
  std::optional<std::string> DescribeWait(uint64_t client) const;

  bool HoldsPushOf(uint64_t client) const { return FindHolder(client).first != nullptr; }

  // Who waits for whom, in words.
  std::vector<std::string> DescribeWaits() const;
  // The most steps by which a trainer is ahead of another of its group.
  uint64_t LargestLead() const;

  // The trainers that have not ended, in groups that have not failed.
  std::vector<uint64_t> ActiveClients() const;

  // Fails the groups in which one of `clients` is active. `reason` says how it was lost.
  void DropClients(const std::vector<uint64_t>& clients, const std::string& reason);

  // Fails each group that holds a push for which `check` fails.
  void Recheck(const std::function<absl::Status(const PushWork&)>& check);

  // The failed groups whose trainers are all gone, and so will not ask about them.
  std::vector<uint64_t> FindAbandoned(const std::function<bool(uint64_t client)>& is_dead) const;
  void Forget(uint64_t group) { groups_.erase(group); }

  // Fails and forgets all groups.
  void FailAll(const absl::Status& reason);

  void Encode(proto::SnapshotT& snapshot) const;
  // The pushes that the groups held must be added again.
  void Restore(const proto::SnapshotT& snapshot);

 private:
  struct Trainer {
    uint64_t client = 0;  // 0 until it begins.
    uint64_t steps = 0;
    bool has_ended = false;
    std::optional<PendingPush> held;
  };

  struct HeldPull {
    uint64_t min_steps;
    PartitionResponder responder;
    ReleasePull release;
  };

  struct Group {
    // The active trainers that have not sent `steps` steps.
    std::vector<uint32_t> Behind(uint64_t steps) const;
    uint64_t StepsAppliedByAll() const;

    bool sync = false;
    std::optional<uint64_t> first_step;
    std::vector<Trainer> trainers;
    std::map<uint64_t, uint32_t> ranks;                       // By client.
    std::map<std::pair<uint64_t, uint64_t>, HeldPull> pulls;  // By client and call.
    absl::Status failure;
  };

  absl::StatusOr<Group*> Find(uint64_t client, uint64_t group);
  // The group that holds a push of `client`, and its trainer there; or nulls.
  std::pair<const Group*, const Trainer*> FindHolder(uint64_t client) const;
  void Advance(Group& group);
  void ApplyHeldStep(Group& group);
  static void Fail(Group& group, const absl::Status& failure);

  const ApplyStep apply_;
  std::map<uint64_t, Group> groups_;
  uint64_t generation_ = 0;
  uint64_t next_step_ = 0;
};

}  // namespace parashard
