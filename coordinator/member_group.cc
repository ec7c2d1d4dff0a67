#include "coordinator/member_group.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {

std::string NounOf(const proto::JoinT& join) {
  if (join.is_server) return "server";
  return join.noun.empty() ? "trainer" : join.noun;
}

std::string NameOf(const proto::JoinT& join) {
  if (!join.name.empty()) return absl::StrCat(NounOf(join), " ", Quoted(join.name));
  if (!join.needs_rank) return absl::StrCat(NounOf(join), " ", IdOf(join));
  return absl::StrCat(join.is_host ? "the master's " : "a ", NounOf(join));
}

MemberGroup::MemberGroup(GroupContext& context, proto::JoinT spec, GroupOptions options)
    : context_(context),
      spec_(std::move(spec)),
      options_(std::move(options)),
      started_(context.liveness.now()),
      barrier_(context, spec_.size) {}

void MemberGroup::Add(uint64_t client, proto::JoinT join) {
  const Seconds now = context_.liveness.now();
  if (options_.tolerates_late_ranks) started_ = now;
  members_[client] = {std::move(join), context_.liveness.LastHeard(client).value_or(now)};
  context_.is_dirty = true;
}

void MemberGroup::Arrive(uint64_t client, const proto::ArriveT& request, Frames value,
                         const Responder& responder, Buffer reply_header) {
  const proto::JoinT& join = members_.at(client).join;
  if (join.is_server || value.size() > 1 || (request.sum && value.empty())) {
    return context_.Reply(responder, Invalid("a request for a barrier is malformed"));
  }
  if (request.begins_job && !std::exchange(spec_.has_begun, true)) context_.is_dirty = true;
  if (has_newcomers_) reply_header = Pack(proto::BarrierNewsT{.has_newcomers = true});
  const absl::Status agreed = barrier_.Arrive(
      join.rank, request, {NameOf(join), std::move(value), responder, std::move(reply_header)});
  if (agreed.ok()) return;
  End(Failure(agreed.message()));
  context_.Reply(responder, *outcome_);
}

void MemberGroup::Watch(uint64_t client, const Responder& responder) {
  if (outcome_) return ReplyWithOutcome(responder);
  GroupMember& member = members_.at(client);
  if (dissolved_ && !member.join.is_server) return context_.Reply(responder, Regrouping());
  // The host logs this each time that it resends its request.
  if (member.watcher && member.is_host() && !is_full()) {
    responder.ReportWaiting("waiting for " + NameRanks(Which::kNotJoined) + " to start");
  }
  member.watcher = responder;
}

void MemberGroup::Leave(uint64_t client, const proto::LeaveT& request, const Responder& responder) {
  Depart(client, request.failure);
  if (!request.waits_for_others) return context_.Reply(responder, Message());
  last_to_leave_ = responder;
}

void MemberGroup::Depart(uint64_t client, const std::string& failure) {
  context_.is_dirty = true;
  GroupMember& member = members_.at(client);
  if (options_.replaces_members_until_full && !is_full() && !member.is_host()) {
    barrier_.Withdraw(member.join.rank, Failure(failure));
    members_.erase(client);
    return;
  }
  member.has_left = true;
  if (!failure.empty() && (!dissolved_ || member.join.is_server)) End(Failure(failure));
}

void MemberGroup::Review() {
  const Timeouts& timeouts = context_.runtime.timeouts;
  const Seconds now = context_.liveness.now();
  for (auto next = members_.begin(); next != members_.end();) {
    auto& [client, member] = *next++;
    const std::optional<Seconds> heard = context_.liveness.LastHeard(client);
    if (heard) member.last_heard = heard;
    // A member that has not been heard since a restart may be about to be replaced by a new run.
    const bool may_return = member.join.lineage != 0 || !member.last_heard;
    const Seconds limit = may_return ? timeouts.recovery() : timeouts.peer;
    if (heard || member.has_left || now - member.last_heard.value_or(started_) < limit) continue;
    const std::string loss = Describe(member) + " " +
                             (may_return ? RecoveryTimeoutMessage : PeerTimeoutMessage)(timeouts);
    if (options_.logs_losses) context_.runtime.log(loss);
    Depart(client, member.join.is_replaceable ? "" : loss);
  }
  if (const auto outcome = outcome_ || dissolved_ ? std::nullopt : FindOutcome()) End(*outcome);

  if (barrier_.TakeNoticeTurn()) {
    const std::string notice = WaitingAtBarrier();
    for (const auto& [rank, arrival] : barrier_.arrivals()) arrival.responder.ReportWaiting(notice);
  }
  // Members that have not joined yet may be on their way, and should hear the outcome too.
  if (last_to_leave_ && members_.size() >= size_t{spec_.size} + spec_.server_count &&
      std::ranges::all_of(members_, [&](const auto& entry) {
        return entry.second.has_left || !context_.liveness.IsAlive(entry.first);
      })) {
    context_.Reply(*std::exchange(last_to_leave_, std::nullopt), Message());
  }
}

std::optional<absl::Status> MemberGroup::FindOutcome() const {
  const bool is_waiting = !barrier_.arrivals().empty();
  if (is_waiting || !options_.tolerates_late_ranks) PS_RETURN_IF_ERROR(CheckNoneIsLate());
  for (const GroupMember& member : members_ | std::views::values) {
    if (!is_waiting || member.join.is_server || !member.has_left) continue;
    return Failure(absl::StrCat(Describe(member), " has left the job while others wait for it ",
                                barrier_.purpose()));
  }
  if (departed_ranks() == spec_.size) return absl::OkStatus();
  return std::nullopt;
}

void MemberGroup::End(const absl::Status& outcome) {
  if (outcome_) return;
  outcome_ = outcome;
  context_.is_dirty = true;
  barrier_.Close(outcome.ok() ? Refused("the job has ended") : outcome);
  for (const GroupMember& member : members_ | std::views::values) {
    if (member.watcher) ReplyWithOutcome(*member.watcher);
  }
}

void MemberGroup::Dissolve(std::string reason) {
  if (outcome_ || dissolved_) return;
  dissolved_ = {std::move(reason), context_.liveness.now()};
  context_.is_dirty = true;
  barrier_.Close(Regrouping());
  for (GroupMember& member : members_ | std::views::values) {
    if (member.watcher && !member.join.is_server)
      context_.Reply(*std::exchange(member.watcher, std::nullopt), Regrouping());
  }
}

void MemberGroup::ReplyWithOutcome(const Responder& responder) {
  context_.Reply(responder, outcome_->ok() ? absl::StatusOr<Message>(Message()) : *outcome_);
}

std::map<uint32_t, const GroupMember*> MemberGroup::Ranks() const {
  std::map<uint32_t, const GroupMember*> ranks;
  for (const GroupMember& member : members_ | std::views::values) {
    if (!member.join.is_server) ranks[member.join.rank] = &member;
  }
  return ranks;
}

size_t MemberGroup::CountRanks(bool only_departed) const {
  return std::ranges::count_if(members_ | std::views::values, [&](const GroupMember& member) {
    return !member.join.is_server && (member.has_left || !only_departed);
  });
}

absl::Status MemberGroup::CheckNoneIsLate() const {
  const Timeouts& timeouts = context_.runtime.timeouts;
  if (context_.liveness.now() - started_ < timeouts.start || is_full()) return absl::OkStatus();
  // A rank that is yet to be assigned would not tell the user which process is missing.
  const std::string late = spec_.needs_rank
                               ? absl::StrCat(spec_.size - joined_ranks(), " of the ", spec_.size,
                                              " ", spec_.noun, "s", options_.name_suffix)
                               : NameRanks(Which::kNotJoined);
  return Failure(absl::StrCat(late, " ", StartTimeoutMessage(timeouts)));
}

std::string MemberGroup::Describe(const GroupMember& member) const {
  const std::string& location = member.join.location;
  return absl::StrCat(NameOf(member.join), options_.name_suffix,
                      location.empty() ? "" : absl::StrCat(" (", location, ")"));
}

std::string MemberGroup::NameRanks(Which which) const {
  const std::map<uint32_t, const GroupMember*> joined = Ranks();
  // Where members have names, one that has not joined is known only by its rank.
  const std::string noun = spec_.name.empty() ? spec_.noun : "rank";
  std::vector<std::string> names;
  for (uint32_t rank = 0; rank < spec_.size; ++rank) {
    const bool is_there =
        which == Which::kNotJoined ? joined.contains(rank) : barrier_.arrivals().contains(rank);
    if (is_there != (which == Which::kAtBarrier)) continue;
    names.push_back(joined.contains(rank) ? NameOf(joined.at(rank)->join)
                                          : NameOf({.rank = rank, .noun = noun}));
  }
  return Listed(std::move(names));
}

std::string MemberGroup::WaitingAtBarrier() const {
  return absl::StrCat("waiting for ", NameRanks(Which::kNotAtBarrier), " ", barrier_.purpose());
}

std::vector<std::string> MemberGroup::DescribeWaits() const {
  std::vector<std::string> waits;
  if (outcome_) return waits;
  if (dissolved_) return {"the job: waiting for the trainers to regroup, as " + dissolved_->reason};
  if (!is_full()) waits = {"the job: waiting for " + NameRanks(Which::kNotJoined) + " to start"};
  if (!barrier_.arrivals().empty()) {
    waits.push_back(NameRanks(Which::kAtBarrier) + ": " + WaitingAtBarrier());
  }
  return waits;
}

proto::JobStateT MemberGroup::Encode() const {
  proto::JobStateT state;
  if (outcome_) return state;
  state.spec = std::make_unique<proto::JoinT>(spec_);
  barrier_.Encode(state);
  if (dissolved_) state.dissolved = dissolved_->reason;
  for (const auto& [client, member] : members_) {
    auto& entry = *state.members.emplace_back(std::make_unique<proto::MemberStateT>());
    entry.client = client;
    entry.join = std::make_unique<proto::JoinT>(member.join);
    entry.has_left = member.has_left;
  }
  return state;
}

void MemberGroup::Restore(const proto::JobStateT& state) {
  barrier_.Restore(state);
  for (const auto& member : state.members) {
    members_[member->client] = {
        .join = *member->join, .is_restored = true, .has_left = member->has_left};
  }
  if (!state.dissolved.empty()) Dissolve(state.dissolved);
}

}  // namespace parashard
