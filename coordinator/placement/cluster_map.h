#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"
#include "proto/placement_generated.h"
#include "table/index/shards.h"

namespace parashard {

// One run of a server.
struct Incarnation {
  bool IsSameRun(const Incarnation& other) const {
    return member == other.member && run == other.run;
  }
  bool operator==(const Incarnation&) const = default;

  // The lineage of the server's folder, or a random id if it has no log. Never 0.
  uint64_t member = 0;
  // Counts the member's starts.
  uint64_t run = 0;
  // Changes when the machine restarts, which may take the end of an unsynced log.
  uint64_t boot = 0;
};

struct Member {
  bool operator==(const Member&) const = default;

  Incarnation incarnation;  // The latest.
  Endpoint endpoint;
  // A partition's replicas go on different machines, where there are several.
  std::string machine;
  bool has_log = false;
  bool is_draining = false;
  // It stays in the map only because a partition waits for it.
  bool is_down = false;
  // An operator has said that it will not come back.
  bool is_given_up = false;
  // A hash of the id of the job that the server ends with. 0 for a standalone server.
  uint64_t job = 0;
  // A hash of that job's list of servers, or 0 if the server was given none.
  uint64_t server_list = 0;
};

// Where one partition lives.
struct Placement {
  const Incarnation& primary() const { return replicas.front(); }
  bool Has(uint64_t member) const;
  bool operator==(const Placement&) const = default;

  // The version of the map that last changed the set or the learner.
  uint64_t version = 0;
  // The version in which the primary took over. A backup refuses records of an older epoch.
  uint64_t epoch = 0;
  // The replica set: the primary, and then its backups. Each has every acknowledged change, unless
  // its machine has restarted since the boot that is given here. Never empty.
  std::vector<Incarnation> replicas;
  // The member that is getting a copy in order to join the set, if `learner_since` is not 0. That
  // is the version in which it was chosen.
  Incarnation learner;
  uint64_t learner_since = 0;
  // The members that the set is moving towards, the primary first.
  std::vector<uint64_t> target;
  // Not 0: every replica was lost for good, and in this version a new primary began again with no
  // tables and no sessions. With `needs_load` it refuses all use until a checkpoint is loaded, as
  // the other partitions still have their rows.
  uint64_t reset_in = 0;
  bool needs_load = false;
};

// Which servers a cluster has, and which of them hold each partition. Only the coordinator changes
// it, and it stores each version before anyone hears of it.
struct ClusterMap {
  // So that every range has all its partitions, and their ids have no gaps.
  static constexpr uint32_t kMaxRanges = kShardCount / kMaxPartitions;

  // Checks all that the methods below rely on. `base` is as it was for Encode, or any other map if
  // it was null there.
  static absl::StatusOr<ClusterMap> Decode(const Buffer& bytes, const ClusterMap* base = nullptr);
  // With `base`, an earlier version, it leaves out the entries that have not changed since.
  Buffer Encode(const ClusterMap* base = nullptr) const;

  // Until then it has members, but no partitions.
  bool is_created() const { return !partitions.empty(); }
  ShardMap ranges() const { return {static_cast<uint32_t>(partitions.size()) / kMaxPartitions}; }

  // Null if there is none. A member that is up goes before those that it has replaced.
  const Member* FindAt(const Endpoint& endpoint) const;
  size_t CountPrimaries(uint64_t member) const;
  size_t CountBackups(uint64_t member) const;
  // Whether a set or a learner names it.
  bool Uses(uint64_t member) const;
  // The members of its set that are up, in the run that the set names.
  size_t CountLive(const Placement& placement) const;
  size_t CountUnderReplicated() const;
  // The partitions whose sets have not reached their targets.
  size_t CountMoving() const;
  // As in "shards 0 to 63".
  std::string NameOf(uint32_t partition) const;

  bool operator==(const ClusterMap&) const = default;

  uint64_t cluster = 0;  // A random id.
  uint64_t version = 0;
  uint32_t replica_count = 1;
  std::map<uint64_t, Member> members;  // By id.
  std::vector<Placement> partitions;   // By id.
};

proto::MemberEntryT EncodeMember(const Member& member);
Member DecodeMember(const proto::MemberEntryT& entry);

}  // namespace parashard
