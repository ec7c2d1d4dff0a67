#pragma once

// Decides where partitions should live. reconfiguration.h gets them there.

#include <cstdint>
#include <vector>

#include "coordinator/placement/cluster_map.h"

namespace parashard {

// Gives a new cluster its partitions, with a range of them for each of `founders`, in that order.
// With `has_tables`, each founder has its range already, so its backups must be copied from it.
void CreatePartitions(ClusterMap& map, const std::vector<uint64_t>& founders, bool has_tables);

// Changes as few targets as it can, so that each has `replica_count` of the members that are up and
// not draining, on different machines where possible, and all members have nearly the same numbers
// of primaries and of replicas. Neighbouring partitions tend to move together, as a client sends
// one message for each run of them that has one primary.
void Balance(ClusterMap& map);

}  // namespace parashard
