#include "coordinator/placement/balance.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "common/random.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using ::testing::ElementsAre;

void AddMember(ClusterMap& map, uint64_t id, uint64_t machine) {
  map.members[id] = {.incarnation = {id, 1}, .machine = absl::StrCat("machine", machine)};
}

// The members are 1 to `servers`, and neighbours share a machine.
ClusterMap NewCluster(uint64_t servers, uint32_t replicas, uint64_t servers_per_machine = 1,
                      bool has_tables = false) {
  ClusterMap map{.version = 1, .replica_count = replicas};
  std::vector<uint64_t> founders;
  for (uint64_t id = 1; id <= servers; ++id) {
    AddMember(map, id, (id - 1) / servers_per_machine);
    founders.push_back(id);
  }
  CreatePartitions(map, founders, has_tables);
  return map;
}

std::set<std::string> MachinesOf(const ClusterMap& map, const Placement& placement) {
  std::set<std::string> machines;
  for (const uint64_t id : placement.target) machines.insert(map.members.at(id).machine);
  return machines;
}

// The copies that it takes to get from the targets of `before` to those of `after`.
size_t CountCopies(const ClusterMap& before, const ClusterMap& after) {
  size_t copies = 0;
  for (size_t id = 0; id < before.partitions.size(); ++id) {
    for (const uint64_t member : after.partitions[id].target)
      copies += std::ranges::count(before.partitions[id].target, member) == 0 ? 1 : 0;
  }
  return copies;
}

// For members that have a machine each.
void ExpectBalanced(const ClusterMap& map) {
  std::map<uint64_t, int> primaries;
  for (const auto& [id, member] : map.members) {
    if (!member.is_down && !member.is_draining) primaries[id] = 0;
  }
  std::map<uint64_t, int> replicas = primaries;
  for (const Placement& one : map.partitions) {
    ASSERT_EQ(one.target.size(), std::min<size_t>(map.replica_count, replicas.size()));
    ASSERT_EQ(MachinesOf(map, one).size(), one.target.size());
    for (const uint64_t id : one.target) {
      ASSERT_TRUE(replicas.contains(id)) << id << " is down or draining";
      ++replicas[id];
    }
    ++primaries[one.target.front()];
  }
  for (const auto* counts : {&primaries, &replicas}) {
    const auto [least, most] = std::ranges::minmax(std::views::values(*counts));
    EXPECT_LE(most - least, 1) << (counts == &primaries ? "primaries" : "replicas");
  }
}

TEST(Balance, EachFounderLeadsOneRange) {
  const ClusterMap map = NewCluster(3, 2);
  ASSERT_EQ(map.partitions.size(), 3 * kMaxPartitions);
  for (size_t id = 0; id < map.partitions.size(); ++id) {
    EXPECT_EQ(map.partitions[id].primary().member, 1 + id / kMaxPartitions);
    EXPECT_EQ(map.partitions[id].epoch, map.version);
  }
  ExpectBalanced(map);
  EXPECT_EQ(map.CountMoving(), 0);
  EXPECT_EQ(map.CountUnderReplicated(), 0);
}

TEST(Balance, FoundersWithTablesBeginAsTheOnlyReplicas) {
  const ClusterMap map = NewCluster(3, 2, 1, /*has_tables=*/true);
  for (size_t id = 0; id < map.partitions.size(); ++id) {
    EXPECT_THAT(map.partitions[id].replicas, ElementsAre(Incarnation{1 + id / kMaxPartitions, 1}));
  }
  ExpectBalanced(map);
}

TEST(Balance, FoundersBeyondTheMostRangesStillGetTheirShare) {
  const ClusterMap map = NewCluster(ClusterMap::kMaxRanges + 10, 2);
  EXPECT_EQ(map.partitions.size(), kShardCount);
  ExpectBalanced(map);
}

TEST(Balance, ReplicasGoOnDifferentMachines) {
  const ClusterMap map = NewCluster(6, 3, /*servers_per_machine=*/2);
  for (const Placement& one : map.partitions) EXPECT_EQ(MachinesOf(map, one).size(), 3);
}

TEST(Balance, ReplicasLeaveASharedMachineWhenAnotherComes) {
  ClusterMap map = NewCluster(2, 2, /*servers_per_machine=*/2);
  for (const Placement& one : map.partitions) EXPECT_EQ(one.target.size(), 2);
  AddMember(map, 3, /*machine=*/1);
  Balance(map);
  for (const Placement& one : map.partitions) EXPECT_EQ(MachinesOf(map, one).size(), 2);
}

TEST(Balance, AJoinCopiesOnlyTheNewcomersShare) {
  for (const uint64_t servers : {2, 3, 8, 64}) {
    const ClusterMap before = NewCluster(servers, 2);
    ClusterMap after = before;
    AddMember(after, 100, 100);
    Balance(after);
    ExpectBalanced(after);
    EXPECT_LE(CountCopies(before, after), 2 * after.partitions.size() / (servers + 1) + 1)
        << servers << " servers";
  }
}

TEST(Balance, ALossCopiesLittleMoreThanWasLost) {
  for (const uint64_t servers : {3, 8, 64}) {
    const ClusterMap before = NewCluster(servers, 2);
    ClusterMap after = before;
    after.members.at(2).is_down = true;
    Balance(after);
    ExpectBalanced(after);
    const size_t lost = before.CountPrimaries(2) + before.CountBackups(2);
    EXPECT_LE(CountCopies(before, after), lost + lost / 2) << servers << " servers";
  }
}

TEST(Balance, TargetsAreEmptyWhileNoMemberIsUp) {
  ClusterMap map = NewCluster(2, 2);
  for (Member& member : map.members | std::views::values) member.is_down = true;
  Balance(map);
  for (const Placement& one : map.partitions) EXPECT_THAT(one.target, ElementsAre());
}

TEST(Balance, AnySeriesOfChangesEndsBalancedAndStable) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Random random(seed);
    ClusterMap map = NewCluster(1 + random.Below(8), 1 + random.Below(3));
    for (int change = 0; change < 10; ++change) {
      // Member 1 always stays.
      const uint64_t id = 2 + random.Below(12);
      if (!map.members.contains(id)) {
        AddMember(map, id, id);
      } else {
        bool& flag = random.Below(2) == 0 ? map.members[id].is_down : map.members[id].is_draining;
        flag = !flag;
      }
      Balance(map);
      ExpectBalanced(map);
      ClusterMap again = map;
      Balance(again);
      ASSERT_TRUE(again == map);
    }
  }
}

}  // namespace
}  // namespace parashard
