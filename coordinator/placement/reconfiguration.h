#pragma once

// The rules by which the coordinator changes replica sets. They keep two invariants: a member joins
// a set only once it has every acknowledged change, and a set always keeps a member that has them.

#include <cstdint>
#include <map>
#include <set>

#include "coordinator/placement/cluster_map.h"

namespace parashard {

// What the coordinator knows of a member that is not down, beyond the map.
struct MemberNews {
  // It has been heard lately. If not, it may be about to be taken for dead.
  bool is_responsive = false;
  // It started a short while ago, so others that were stopped with it may still be recovering.
  bool is_new = false;
  // Its last copy has failed, and the next should not follow at once.
  bool is_resting = false;
  std::map<uint32_t, proto::PartitionReportT> partitions;  // By id.
};

// Takes the next step, if one is due, for each partition: a failover, or else one towards its
// target. `map` must already have the version that it will be stored under. The members in `gone`
// will not come back. A partition that only they had is reset.
//
// One sequence of steps adds a backup, moves a partition and drains a server. A member of the
// target becomes the learner, catches up and joins the set. The primary hands over if the target
// has another, and the members that the target lacks then leave.
void Reconfigure(ClusterMap& map, const std::map<uint64_t, MemberNews>& news,
                 const std::set<uint64_t>& gone);

}  // namespace parashard
