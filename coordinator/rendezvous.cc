#include "coordinator/rendezvous.h"

#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {
namespace {

const GroupOptions kOptions{.replaces_members_until_full = true};

// One group, whose members must all agree with the Join of its host.
class RendezvousPolicy final : public GroupPolicy {
 public:
  RendezvousPolicy(const Runtime& runtime, const Liveness& liveness, const proto::JoinT& host)
      : GroupPolicy(runtime, liveness),
        group_(groups_.try_emplace(0, context_, host, kOptions).first->second) {}

  std::optional<absl::Status> Admit(uint64_t client, const proto::JoinT& join, Seconds) override {
    const proto::JoinT& host = group_.spec();
    if (join.job != host.job || NounOf(join) != host.noun) {
      return Refused("this address gathers the ", host.noun, "s of job ", Quoted(host.job),
                     ", not the ", NounOf(join), "s of job ", Quoted(join.job),
                     ". Use another master address or job id.");
    }
    if (group_.is_full()) {
      return Refused("the job at this master address already has its ",
                     Counted(host.size, host.noun));
    }
    proto::JoinT member = join;
    // There is no telling which of two that disagree is right, so all members get the error.
    if (const absl::Status claimed = ClaimRank(member); !claimed.ok()) group_.End(claimed);
    if (group_.outcome()) return group_.outcome();
    group_.Add(client, std::move(member));
    return absl::OkStatus();
  }

 private:
  // Fails unless `join` agrees with the group. Assigns its rank if it needs one.
  absl::Status ClaimRank(proto::JoinT& join) const {
    const proto::JoinT& host = group_.spec();
    if (join.size != host.size || join.rank >= host.size) {
      return Invalid(NameOf(join), " expects ", Counted(join.size, host.noun), ", but ",
                     NameOf(host), " expects ", host.size);
    }
    if (join.needs_rank != host.needs_rank) {
      return Invalid("some ", host.noun,
                     "s are given a rank and some are not. Give all or none one.");
    }
    const auto taken = group_.Ranks();
    if (std::exchange(join.needs_rank, false)) {
      for (join.rank = join.is_host ? 0 : 1; taken.contains(join.rank);) ++join.rank;
      if (join.rank >= host.size)
        return Invalid("more than ", Counted(host.size, host.noun), " came");
    }
    if (taken.contains(join.rank)) return Invalid("two processes have rank ", join.rank);
    for (const auto& [rank, other] : taken) {
      if (!join.name.empty() && join.name == other->join.name) {
        return Invalid("ranks ", rank, " and ", join.rank, " are both named ", Quoted(join.name),
                       ". Names must be unique.");
      }
    }
    return absl::OkStatus();
  }

  MemberGroup& group_;
};

}  // namespace

Rendezvous::Rendezvous(const Runtime& runtime, std::string_view master_name, const Endpoint& master,
                       proto::JoinT member, Listener* listener, const ExecutorFactory& new_executor)
    : runtime_(runtime),
      member_(std::move(member)),
      channel_(runtime, master_name, listener == nullptr ? master : listener->endpoint(),
               {.is_ordered = true}) {
  member_.is_host = listener != nullptr;
  if (!member_.is_host) return;
  policy_ = std::make_unique<RendezvousPolicy>(runtime, listener->liveness(), member_);
  coordinator_ = std::make_unique<Coordinator>(*policy_, new_executor());
}

absl::StatusOr<Frames> Rendezvous::Join(std::string_view value, const Interrupt& interrupt) {
  absl::StatusOr<Message> reply = client().Call(member_, {Buffer::CopyOf(value)}).Wait(interrupt);
  if (absl::IsUnimplemented(reply.status())) {
    return Refused(channel_.peer(), " is the address of something else. Use another.");
  }
  if (!reply.ok()) return reply.status();
  PS_ASSIGN_OR_RETURN(auto admitted, Unpack<proto::JoinT>(reply->header, "the master's reply"));
  if (reply->arrays.size() != member_.size || admitted.rank >= member_.size) {
    return absl::DataLossError("the master sent the wrong number of members");
  }
  member_ = std::move(admitted);
  has_joined_ = true;
  return std::move(reply->arrays);
}

void Rendezvous::Leave(const std::string& reason, Seconds linger) {
  if (std::exchange(has_left_, true)) return;
  // Before the group is full, all its members have a Join open, and hear the reason in the reply.
  const proto::LeaveT leave{
      .failure = absl::StrCat(NameOf(member_), " ", reason),
      .waits_for_others = linger > Seconds(0) && member_.is_host && has_joined_};
  const Seconds limit = leave.waits_for_others ? linger : runtime_.timeouts.goodbye();
  client().Call(leave, {}, limit).Wait().IgnoreError();
}

}  // namespace parashard
