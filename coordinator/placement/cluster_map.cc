#include "coordinator/placement/cluster_map.h"

#include <algorithm>
#include <ranges>

#include "common/flat.h"

namespace parashard {
namespace {

proto::Incarnation ToProto(const Incarnation& one) { return {one.member, one.run, one.boot}; }
Incarnation FromProto(const proto::Incarnation& one) {
  return {one.member(), one.run(), one.boot()};
}

}  // namespace

proto::MemberEntryT EncodeMember(const Member& member) {
  return {.incarnation = ToProto(member.incarnation),
          .host = member.endpoint.host,
          .port = member.endpoint.port,
          .machine = member.machine,
          .has_log = member.has_log,
          .is_draining = member.is_draining,
          .is_down = member.is_down,
          .is_given_up = member.is_given_up,
          .job = member.job,
          .server_list = member.server_list};
}

Member DecodeMember(const proto::MemberEntryT& entry) {
  return {.incarnation = FromProto(entry.incarnation),
          .endpoint = {entry.host, entry.port},
          .machine = entry.machine,
          .has_log = entry.has_log,
          .is_draining = entry.is_draining,
          .is_down = entry.is_down,
          .is_given_up = entry.is_given_up,
          .job = entry.job,
          .server_list = entry.server_list};
}

bool Placement::Has(uint64_t member) const {
  return std::ranges::count(replicas, member, &Incarnation::member) > 0;
}

Buffer ClusterMap::Encode(const ClusterMap* base) const {
  if (base != nullptr && base->partitions.size() != partitions.size()) base = nullptr;
  proto::StoredMapT stored;
  stored.cluster = cluster;
  stored.version = version;
  stored.replica_count = replica_count;
  if (base != nullptr) {
    stored.base_version = base->version;
    for (const uint64_t id : base->members | std::views::keys) {
      if (!members.contains(id)) stored.removed_members.push_back(id);
    }
  }
  for (const auto& [id, member] : members) {
    if (base != nullptr && base->members.contains(id) && base->members.at(id) == member) continue;
    stored.members.push_back(std::make_unique<proto::MemberEntryT>(EncodeMember(member)));
  }
  for (uint32_t id = 0; id < partitions.size(); ++id) {
    const Placement& placement = partitions[id];
    if (base != nullptr && base->partitions[id] == placement) continue;
    if (base != nullptr) stored.partition_ids.push_back(id);
    auto& entry = *stored.partitions.emplace_back(std::make_unique<proto::PartitionEntryT>());
    entry.version = placement.version;
    entry.epoch = placement.epoch;
    for (const Incarnation& replica : placement.replicas)
      entry.replicas.push_back(ToProto(replica));
    entry.learner = ToProto(placement.learner);
    entry.learner_since = placement.learner_since;
    entry.target = placement.target;
    entry.reset_in = placement.reset_in;
    entry.needs_load = placement.needs_load;
  }
  return Pack(stored);
}

absl::StatusOr<ClusterMap> ClusterMap::Decode(const Buffer& bytes, const ClusterMap* base) {
  PS_ASSIGN_OR_RETURN(const auto stored, Unpack<proto::StoredMapT>(bytes, "the cluster's map"));
  ClusterMap map{stored.cluster, stored.version, stored.replica_count};
  const bool has_base = stored.base_version != 0;
  if (has_base) {
    const auto is_known = [&](uint32_t id) { return id < base->partitions.size(); };
    if (base == nullptr || base->cluster != map.cluster || base->version != stored.base_version ||
        stored.partition_ids.size() != stored.partitions.size() ||
        !std::ranges::all_of(stored.partition_ids, is_known)) {
      return absl::DataLossError("the changes to the cluster's map are for another version");
    }
    map.members = base->members;
    map.partitions = base->partitions;
    for (const uint64_t id : stored.removed_members) map.members.erase(id);
  }
  for (const auto& entry : stored.members) {
    map.members[entry->incarnation.member()] = DecodeMember(*entry);
  }
  for (size_t index = 0; index < stored.partitions.size(); ++index) {
    const proto::PartitionEntryT& entry = *stored.partitions[index];
    Placement& placement =
        has_base ? map.partitions[stored.partition_ids[index]] : map.partitions.emplace_back();
    placement = {entry.version, entry.epoch};
    for (const proto::Incarnation& replica : entry.replicas)
      placement.replicas.push_back(FromProto(replica));
    placement.learner = FromProto(entry.learner);
    placement.learner_since = entry.learner_since;
    placement.target = entry.target;
    placement.reset_in = entry.reset_in;
    placement.needs_load = entry.needs_load;
  }
  const auto is_member = [&](const Incarnation& one) { return map.members.contains(one.member); };
  const auto is_sound = [&](const Placement& one) {
    return !one.replicas.empty() && std::ranges::all_of(one.replicas, is_member) &&
           (one.learner_since == 0 || is_member(one.learner));
  };
  if (map.replica_count == 0 || map.partitions.size() % kMaxPartitions != 0 ||
      map.partitions.size() > kShardCount || !std::ranges::all_of(map.partitions, is_sound)) {
    return absl::DataLossError("the cluster's map contradicts itself");
  }
  return map;
}

const Member* ClusterMap::FindAt(const Endpoint& endpoint) const {
  const Member* found = nullptr;
  for (const Member& member : members | std::views::values) {
    if (member.endpoint == endpoint && (found == nullptr || found->is_down)) found = &member;
  }
  return found;
}

size_t ClusterMap::CountPrimaries(uint64_t member) const {
  return std::ranges::count(partitions, member,
                            [](const Placement& one) { return one.primary().member; });
}

size_t ClusterMap::CountBackups(uint64_t member) const {
  return std::ranges::count_if(partitions, [&](const Placement& one) { return one.Has(member); }) -
         CountPrimaries(member);
}

bool ClusterMap::Uses(uint64_t member) const {
  return std::ranges::any_of(partitions, [&](const Placement& one) {
    return one.Has(member) || one.learner.member == member;
  });
}

size_t ClusterMap::CountLive(const Placement& placement) const {
  return std::ranges::count_if(placement.replicas, [&](const Incarnation& replica) {
    const Member& member = members.at(replica.member);
    return !member.is_down && member.incarnation.IsSameRun(replica);
  });
}

size_t ClusterMap::CountUnderReplicated() const {
  return std::ranges::count_if(
      partitions, [&](const Placement& one) { return CountLive(one) < replica_count; });
}

size_t ClusterMap::CountMoving() const {
  return std::ranges::count_if(partitions, [](const Placement& one) {
    if (one.target.empty()) return false;
    return one.primary().member != one.target.front() || one.replicas.size() != one.target.size() ||
           !std::ranges::all_of(one.target, [&](uint64_t member) { return one.Has(member); });
  });
}

std::string ClusterMap::NameOf(uint32_t partition) const {
  const ShardRange shards = ranges().ShardsOfPartition(partition).own;
  return absl::StrCat("shards ", shards.begin, " to ", shards.end - 1);
}

}  // namespace parashard
