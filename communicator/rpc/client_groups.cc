#include "communicator/rpc/client_groups.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/text.h"

namespace parashard {

std::optional<absl::Status> ClientGroups::Admit(uint64_t client, const proto::JoinT& join,
                                                Seconds) {
  const bool assigns = settings_.server_id == 0;
  if (NounOf(join) != kNoun) return absl::UnimplementedError("this server has no such service");
  if (join.server_id != settings_.server_id || join.server_count != server_count_) {
    return Refused("it is server ", settings_.server_id, " of ", server_count_, ", not server ",
                   join.server_id, " of ", join.server_count,
                   ". Give every process the same ip_config and num_servers.");
  }
  if (!assigns && join.size != settings_.client_count) {
    return Refused("it expects ", Counted(settings_.client_count, kNoun), ", but server 0 expects ",
                   join.size);
  }
  const auto id_of = [](const auto& entry) { return entry.second.spec().group_id; };
  auto found =
      assigns ? std::ranges::find(groups_, join.group_id, id_of) : groups_.find(join.serial);
  if (found == groups_.end()) {
    if (groups_begun_ > 0 && !settings_.keep_alive) {
      return Refused(
          "it serves one group only, and has had its own. With keep_alive it serves more.");
    }
    ++groups_begun_;
    const proto::JoinT spec{.size = settings_.client_count,
                            .noun = kNoun,
                            .needs_rank = true,
                            .group_id = join.group_id,
                            .serial = assigns ? groups_begun_ : join.serial};
    const GroupOptions options{.tolerates_late_ranks = true,
                               .logs_losses = true,
                               .name_suffix = absl::StrCat(" of group ", join.group_id)};
    found = groups_.try_emplace(spec.serial, context_, spec, options).first;
  }
  MemberGroup& group = found->second;
  if (group.is_full()) {
    // The client waits for this run of its group to end, and joins the next.
    if (assigns && settings_.keep_alive) return std::nullopt;
    return Refused("group ", id_of(*found), " already has its ", Counted(group.spec().size, kNoun));
  }
  proto::JoinT member = group.spec();
  member.rank = assigns ? group.joined_ranks() : join.rank;
  member.needs_rank = false;
  group.Add(client, std::move(member));
  return absl::OkStatus();
}

// Drops the groups whose clients have all gone, once no more can come.
void ClientGroups::AfterReview() {
  for (auto next = groups_.begin(); next != groups_.end();) {
    const auto entry = next++;
    const MemberGroup& group = entry->second;
    if (group.departed_ranks() < group.joined_ranks()) continue;
    const absl::Status outcome = group.CheckNoneIsLate();
    if (outcome.ok() && !group.is_full()) continue;
    groups_.erase(entry);
    context_.is_dirty = true;
    if (!settings_.keep_alive) {
      outcome_ = outcome;
    } else if (!outcome.ok()) {
      context_.runtime.log(outcome.message());
    }
  }
}

absl::Status ClientGroups::Commit() {
  Summary summary{.is_ending = outcome_.has_value(), .outcome = outcome_};
  for (const MemberGroup& group : groups_ | std::views::values) {
    summary.is_ending |= !settings_.keep_alive && group.is_full() && group.departed_ranks() > 0;
    for (const auto& [client, member] : group.members()) {
      if (!member.has_left) summary.clients[client] = {member.join.group_id, member.join.rank};
    }
  }
  publish_(std::move(summary));
  return absl::OkStatus();
}

}  // namespace parashard
