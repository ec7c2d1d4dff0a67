#include "coordinator/roster.h"

#include <algorithm>
#include <ranges>

#include "common/text.h"
#include "communicator/cluster/role.h"

namespace parashard {

std::string DescribeSize(const proto::JoinT& join) {
  return absl::StrCat(Counted(join.server_count, "server"), " and ",
                      Counted(join.trainer_count, "trainer"));
}

std::string Member::name() const {
  return absl::StrCat(MemberName(joined.is_server, joined.rank), " (", joined.whereabouts, ")");
}

absl::Status Roster::CheckSameJob(const proto::JoinT& join) const {
  if (join.job != first.job) {
    return Refused("this process has the job id ", Quoted(join.job), ", but server 0 runs the job ",
                   Quoted(first.job), ". Check PADDLE_JOB_ID and the servers' addresses.");
  }
  if (join.trainer_count != first.trainer_count || join.server_count != first.server_count) {
    return Refused("this process expects ", DescribeSize(join), ", but ",
                   MemberName(first.is_server, first.rank), " expects ", DescribeSize(first),
                   ". Check PADDLE_PSERVERS_IP_PORT_LIST and PADDLE_TRAINERS_NUM.");
  }
  return absl::OkStatus();
}

std::map<uint64_t, Member>::iterator Roster::FindPlace(const proto::JoinT& join) {
  return std::ranges::find_if(members, [&](const auto& entry) {
    return entry.second.joined.is_server == join.is_server && entry.second.joined.rank == join.rank;
  });
}

bool Roster::has_host() const {
  return std::ranges::any_of(members | std::views::values, [](const Member& member) {
    return member.is_host() && !member.is_restored;
  });
}

std::vector<uint32_t> Roster::MissingTrainers() const {
  std::vector<bool> seen(first.trainer_count);
  for (const auto& [client, member] : members) {
    if (!member.joined.is_server) seen[member.joined.rank] = true;
  }
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < seen.size(); ++rank) {
    if (!seen[rank]) missing.push_back(rank);
  }
  return missing;
}

std::optional<std::string> Roster::FindLoss(Seconds now, const Timeouts& timeouts) const {
  size_t trainers = 0;
  for (const auto& [client, member] : members) {
    trainers += member.joined.is_server ? 0 : 1;
    // One that is unheard since a restart may be about to be replaced by a new run.
    const bool may_return = member.joined.lineage != 0 || !member.last_heard;
    const Seconds silence = now - member.last_heard.value_or(started);
    if (member.has_left || silence < (may_return ? timeouts.recovery() : timeouts.peer)) continue;
    return absl::StrCat(member.name(), " ",
                        may_return ? NoReturnComplaint(timeouts) : SilenceComplaint(timeouts));
  }
  if (trainers == first.trainer_count || now - started < timeouts.start) return std::nullopt;
  return absl::StrCat(TrainerNames(MissingTrainers()), " ", AbsenceComplaint(timeouts));
}

bool Roster::HeardAllTrainersAfter(Seconds time) const {
  return std::ranges::all_of(members | std::views::values, [&](const Member& member) {
    return member.joined.is_server || member.has_left || member.last_heard > time;
  });
}

bool Roster::SeemsAbandoned(Seconds now, const Timeouts& timeouts) const {
  // A live one takes up to a second to connect again.
  return now - started >= Seconds(1) + 2 * timeouts.heartbeat() &&
         std::ranges::any_of(members | std::views::values, [](const Member& member) {
           return !member.joined.is_server && !member.has_left && !member.last_heard;
         });
}

}  // namespace parashard
