#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/barrier.h"
#include "coordinator/regrouping.h"

namespace parashard {

// "trainer", "server", "worker" and so on.
std::string NounOf(const proto::JoinT& join);
// The rank that the member was started with.
inline uint32_t IdOf(const proto::JoinT& join) { return join.generation > 0 ? join.id : join.rank; }
// `trainer 1` or `worker "a"`.
std::string NameOf(const proto::JoinT& join);

struct GroupMember {
  // Whether its process runs the coordinator.
  bool is_host() const {
    return join.is_host || (join.is_server && join.rank == 0 && !join.is_replaceable);
  }

  proto::JoinT join;
  // Nothing if it was restored and has not been heard from since.
  std::optional<Seconds> last_heard;
  // It joined before the coordinator was restarted.
  bool is_restored = false;
  // It has said so, or has fallen silent.
  bool has_left = false;
  std::optional<Responder> watcher;
};

struct Dissolution {
  std::string reason;
  Seconds time;
};

struct GroupOptions {
  // The code of the errors that end the group.
  absl::StatusCode failure_code = absl::StatusCode::kUnavailable;
  // Until the group is full, a member that is lost only frees its rank, as it may be started again
  // in time. This does not apply to the host.
  bool replaces_members_until_full = false;
  // Ranks that are late end the group only if a barrier waits for them, and their time counts from
  // the latest join.
  bool tolerates_late_ranks = false;
  // Whether each member that falls silent is logged.
  bool logs_losses = false;
  // Follows a member's name in errors, as in " of group 3".
  std::string name_suffix;
};

// Group membership with fail-stop semantics: a fixed number of ranks, and the barrier that
// they share. The group finishes when all ranks have left. It fails when a member reports a
// failure, falls silent or never joins, or has left while others wait for it. The first outcome
// stays, and every barrier and watcher gets it. Servers are members, but are not among the ranks.
//
// A GroupPolicy decides who joins. Not thread-safe.
class MemberGroup {
 public:
  using Members = std::map<uint64_t, GroupMember>;  // By client.

  // `spec` is a Join that gives the group's job, size and noun.
  MemberGroup(GroupContext& context, proto::JoinT spec, GroupOptions options);

  void Add(uint64_t client, proto::JoinT join);

  // The requests of a member. See proto/coordinator.fbs.
  void Arrive(uint64_t client, const proto::ArriveT& request, Frames value,
              const Responder& responder, Buffer reply_header = {});
  void Watch(uint64_t client, const Responder& responder);
  void Leave(uint64_t client, const proto::LeaveT& request, const Responder& responder);

  // Counts a member as gone. A `failure` that is not empty ends the group.
  void Depart(uint64_t client, const std::string& failure);

  // Applies the time-outs and the rules for ending, and sends the "waiting for" notices. Call after
  // each request and many times a second.
  void Review();

  // Does nothing if the group has an outcome.
  void End(const absl::Status& outcome);

  // Answers the ranks' barriers and watchers with Regrouping, from now on. The group then has no
  // outcome unless End gives it one, or a server fails. Only the first call has an effect.
  void Dissolve(std::string reason);
  const std::optional<Dissolution>& dissolved() const { return dissolved_; }
  // For the BarrierNews of later arrivals.
  void set_has_newcomers(bool has_newcomers) { has_newcomers_ = has_newcomers; }

  // The members that are not servers, by rank.
  std::map<uint32_t, const GroupMember*> Ranks() const;
  size_t joined_ranks() const { return CountRanks(/*only_departed=*/false); }
  size_t departed_ranks() const { return CountRanks(/*only_departed=*/true); }
  bool is_full() const { return joined_ranks() >= spec_.size; }
  // Fails if some ranks have not joined and their time is up.
  absl::Status CheckNoneIsLate() const;

  // The member's name and location, for errors.
  std::string Describe(const GroupMember& member) const;
  // Who waits for whom, in words.
  std::vector<std::string> DescribeWaits() const;

  proto::JobStateT Encode() const;
  void Restore(const proto::JobStateT& state);

  const proto::JoinT& spec() const { return spec_; }
  Members& members() { return members_; }
  const Members& members() const { return members_; }
  const std::optional<absl::Status>& outcome() const { return outcome_; }
  Seconds started() const { return started_; }

 private:
  std::optional<absl::Status> FindOutcome() const;
  void ReplyWithOutcome(const Responder& responder);
  absl::Status Failure(std::string_view message) const { return {options_.failure_code, message}; }
  size_t CountRanks(bool only_departed) const;
  enum class Which { kNotJoined, kNotAtBarrier, kAtBarrier };
  std::string NameRanks(Which which) const;
  std::string WaitingAtBarrier() const;

  GroupContext& context_;
  proto::JoinT spec_;
  const GroupOptions options_;
  Seconds started_;
  Members members_;
  Barrier barrier_;
  std::optional<absl::Status> outcome_;
  std::optional<Dissolution> dissolved_;
  bool has_newcomers_ = false;
  std::optional<Responder> last_to_leave_;
};

}  // namespace parashard
