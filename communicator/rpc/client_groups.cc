#include "communicator/rpc/client_groups.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {

absl::Status ClientGroups::CheckFits(const proto::JoinGroupT& join) const {
  if (join.server_id != settings_.server_id || join.server_count != server_count_) {
    return Refused("it is server ", settings_.server_id, " of ", server_count_, ", not server ",
                   join.server_id, " of ", join.server_count,
                   ". Give every process the same ip_config and num_servers.");
  }
  if (settings_.server_id != 0 && join.client_count != settings_.client_count) {
    return Refused("it expects ", Counted(settings_.client_count, "client"),
                   ", but server 0 expects ", join.client_count);
  }
  return absl::OkStatus();
}

std::optional<absl::StatusOr<proto::JoinGroupT>> ClientGroups::Place(proto::JoinGroupT join) {
  PS_RETURN_IF_ERROR(CheckFits(join));
  const bool decides = settings_.server_id == 0;
  auto group = decides ? std::ranges::find(groups_, join.group_id,
                                           [](const auto& entry) { return entry.second.id; })
                       : groups_.find(join.serial);
  if (group == groups_.end()) {
    if (groups_begun_ > 0 && !settings_.keep_alive) {
      return Refused(
          "it serves one group only, and has had its own. With keep_alive it serves more.");
    }
    ++groups_begun_;
    group = groups_.emplace(decides ? groups_begun_ : join.serial, Group{join.group_id}).first;
  }
  Group& found = group->second;
  if (found.arrived == settings_.client_count) {
    if (decides && settings_.keep_alive) return std::nullopt;
    return Refused("group ", found.id, " already has its ", Counted(found.arrived, "client"));
  }
  if (decides) {
    join.serial = group->first;
    join.client_id = found.arrived;
    join.client_count = settings_.client_count;
  }
  ++found.arrived;
  found.last_arrival = presence_.now();
  return join;
}

void ClientGroups::Join(uint64_t client, const proto::JoinGroupT& join,
                        const Responder& responder) {
  const auto placed = Place(join);
  if (!placed) return applicants_.push_back({client, join, responder});
  if (!placed->ok()) return responder.Reply(placed->status());
  clients_[client] = **placed;
  responder.Reply(Message{Pack(**placed)});
}

absl::StatusOr<proto::JoinGroupT> ClientGroups::Find(uint64_t client) const {
  if (const auto found = clients_.find(client); found != clients_.end()) return found->second;
  return absl::UnavailableError(
      "it counts this client as gone, as it left or was silent for PARASHARD_PEER_TIMEOUT");
}

bool ClientGroups::is_ending() const {
  if (settings_.keep_alive || groups_.empty()) return outcome_.has_value();
  const Group& group = groups_.begin()->second;
  return group.arrived == settings_.client_count && group.gone > 0;
}

void ClientGroups::Meet(uint64_t client, const Responder& responder) {
  const auto member = Find(client);
  if (!member.ok()) return responder.Reply(member.status());
  Group& group = groups_.at(member->serial);
  if (!group.loss.ok()) return responder.Reply(group.loss);
  if (group.at_barrier.empty()) {
    group.notice_interval = runtime_.timeouts.peer / 3;
    group.notice_at = presence_.now() + group.notice_interval;
  }
  // A client that gave up on a barrier and comes again still counts once.
  const auto earlier = group.at_barrier.extract(member->client_id);
  if (earlier) earlier.mapped().Reply(Refused("this client came to the barrier a second time"));
  group.at_barrier.emplace(member->client_id, responder);
  if (group.at_barrier.size() < settings_.client_count) return;
  for (const auto& [id, waiting] : std::exchange(group.at_barrier, {})) waiting.Reply(Message());
}

void ClientGroups::FailBarriers(Group& group, const absl::Status& reason) {
  group.loss.Update(reason);
  for (const auto& [id, waiting] : std::exchange(group.at_barrier, {})) waiting.Reply(group.loss);
}

void ClientGroups::Drop(uint64_t client, std::string_view why) {
  std::erase_if(applicants_, [&](const Applicant& one) { return one.client == client; });
  const auto member = clients_.extract(client);
  if (!member) return;
  const uint64_t serial = member.mapped().serial;
  Group& group = groups_.at(serial);
  FailBarriers(group, absl::UnavailableError(absl::StrCat("client ", member.mapped().client_id,
                                                          " of group ", group.id, " ", why)));
  if (++group.gone == settings_.client_count) End(serial, absl::OkStatus());
}

void ClientGroups::End(uint64_t serial, const absl::Status& outcome) {
  groups_.erase(serial);
  if (!settings_.keep_alive) {
    outcome_ = outcome;
  } else if (!outcome.ok()) {
    runtime_.log(outcome.message());
  }
  for (const Applicant& one : std::exchange(applicants_, {})) {
    Join(one.client, one.join, one.responder);
  }
}

void ClientGroups::Tick() {
  std::erase_if(applicants_, [&](const Applicant& one) { return !presence_.IsAlive(one.client); });
  std::vector<uint64_t> silent;
  for (const auto& [client, join] : clients_) {
    if (!presence_.IsAlive(client)) silent.push_back(client);
  }
  for (const uint64_t client : silent) {
    const std::string complaint = SilenceComplaint(runtime_.timeouts);
    const proto::JoinGroupT& join = clients_.at(client);
    runtime_.log(
        absl::StrCat("client ", join.client_id, " of group ", join.group_id, " ", complaint));
    Drop(client, complaint);
  }
  for (auto& [serial, group] : groups_) {
    SayWaiting(group);
    const uint32_t missing = settings_.client_count - group.arrived;
    if (missing == 0 || presence_.now() - group.last_arrival < runtime_.timeouts.start) continue;
    const absl::Status absence = absl::UnavailableError(
        absl::StrCat(missing, " of the ", settings_.client_count, " clients of group ", group.id,
                     " ", AbsenceComplaint(runtime_.timeouts)));
    if (!group.at_barrier.empty()) FailBarriers(group, absence);
    if (group.gone == group.arrived) return End(uint64_t{serial}, absence);
  }
}

void ClientGroups::SayWaiting(Group& group) const {
  if (group.at_barrier.empty() || presence_.now() < group.notice_at) return;
  group.notice_at += group.notice_interval;
  group.notice_interval *= 2;
  std::vector<uint32_t> absent;
  for (uint32_t id = 0; id < settings_.client_count; ++id) {
    if (!group.at_barrier.contains(id)) absent.push_back(id);
  }
  const std::string text = absl::StrCat("waiting for ", Listed("client", absent), " at a barrier");
  for (const auto& [id, waiting] : group.at_barrier) waiting.SayWaiting(text);
}

}  // namespace parashard
