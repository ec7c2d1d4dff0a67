#include "coordinator/placement/cluster_map.h"

#include <functional>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr Incarnation kA{11, 1, 5};
constexpr Incarnation kB{12, 2, 6};
constexpr Incarnation kC{13, 3, 7};

// A leads every partition, B backs it up, and C has nothing.
ClusterMap SettledMap() {
  ClusterMap map{.cluster = 77, .version = 9, .replica_count = 2};
  for (const Incarnation& one : {kA, kB, kC}) {
    const std::string host = absl::StrCat("host", one.member);
    map.members[one.member] = {.incarnation = one, .endpoint = {host, 7000}, .machine = host};
  }
  map.partitions.assign(
      2 * kMaxPartitions,
      {.version = 4, .epoch = 3, .replicas = {kA, kB}, .target = {kA.member, kB.member}});
  return map;
}

TEST(ClusterMap, EveryFieldSurvivesEncoding) {
  ClusterMap map = SettledMap();
  map.members[kA.member].has_log = true;
  map.members[kB.member].is_draining = true;
  map.members[kB.member].is_down = true;
  map.members[kC.member].is_down = true;
  map.members[kC.member].is_given_up = true;
  map.partitions[1].learner = kC;
  map.partitions[1].learner_since = 8;
  map.partitions[2].reset_in = 3;
  map.partitions[2].needs_load = true;
  EXPECT_TRUE(Must(ClusterMap::Decode(map.Encode())) == map);
}

TEST(ClusterMap, ChangesAreSmallAndApplyOnlyToTheirBase) {
  const ClusterMap base = SettledMap();
  ClusterMap next = base;
  next.version += 2;
  next.members.erase(kC.member);
  next.members[kA.member].is_draining = true;
  next.partitions[5] = {.version = next.version, .epoch = next.version, .replicas = {kB}};
  const Buffer changes = next.Encode(&base);
  EXPECT_LT(changes.size(), next.Encode().size() / 4);
  EXPECT_TRUE(Must(ClusterMap::Decode(changes, &base)) == next);
  EXPECT_TRUE(Must(ClusterMap::Decode(next.Encode(), &base)) == next);
  EXPECT_TRUE(FailsWith(ClusterMap::Decode(changes), "another version"));
  EXPECT_TRUE(FailsWith(ClusterMap::Decode(changes, &next), "another version"));
}

TEST(ClusterMap, AMapWithNoPartitionsIsValidButNotCreated) {
  ClusterMap map = SettledMap();
  EXPECT_TRUE(map.is_created());
  map.partitions.clear();
  EXPECT_FALSE(Must(ClusterMap::Decode(map.Encode())).is_created());
}

TEST(ClusterMap, AMapThatContradictsItselfIsRefused) {
  const std::function<void(ClusterMap&)> damages[] = {
      [](ClusterMap& map) { map.replica_count = 0; },
      [](ClusterMap& map) { map.partitions.pop_back(); },
      [](ClusterMap& map) {
        map.partitions.resize(kShardCount + kMaxPartitions, Placement(map.partitions[0]));
      },
      [](ClusterMap& map) { map.partitions[3].replicas.clear(); },
      [](ClusterMap& map) { map.members.erase(kB.member); },
      [](ClusterMap& map) { map.partitions[3].learner_since = 8; }};
  for (const auto& damage : damages) {
    ClusterMap map = SettledMap();
    damage(map);
    EXPECT_TRUE(FailsWith(ClusterMap::Decode(map.Encode()), "contradicts itself"))
        << "damage " << &damage - damages;
  }
}

TEST(ClusterMap, BytesThatAreNoMapAreRefused) {
  const Buffer whole = SettledMap().Encode();
  EXPECT_TRUE(FailsWith(ClusterMap::Decode(whole.Slice(0, whole.size() / 2)), "the cluster's map"));
}

TEST(ClusterMap, AnAddressNamesTheMemberThatIsUp) {
  for (const auto& [down, up] : {std::pair(kA, kC), std::pair(kC, kA)}) {
    ClusterMap map = SettledMap();
    const Endpoint shared = map.members[kA.member].endpoint;
    map.members[kC.member].endpoint = shared;
    map.members[down.member].is_down = true;
    EXPECT_EQ(map.FindAt(shared), &map.members[up.member]);
  }
  EXPECT_EQ(SettledMap().FindAt({"host11", 7001}), nullptr);
}

TEST(ClusterMap, ALearnerIsInUseButIsNoBackup) {
  ClusterMap map = SettledMap();
  EXPECT_FALSE(map.Uses(kC.member));
  map.partitions[0].replicas = {kB, kA};
  map.partitions[1].learner = kC;
  EXPECT_TRUE(map.Uses(kC.member));
  EXPECT_EQ(map.CountBackups(kC.member), 0);
  EXPECT_EQ(map.CountPrimaries(kB.member), 1);
  EXPECT_EQ(map.CountBackups(kB.member), 15);
}

TEST(ClusterMap, AReplicaWhoseServerIsDownOrHasRestartedIsNotLive) {
  ClusterMap map = SettledMap();
  map.partitions[0].replicas = {kA, kC};
  EXPECT_EQ(map.CountUnderReplicated(), 0);
  ++map.members[kC.member].incarnation.run;
  EXPECT_EQ(map.CountLive(map.partitions[0]), 1);
  EXPECT_EQ(map.CountUnderReplicated(), 1);
  map.members[kA.member].is_down = true;
  EXPECT_EQ(map.CountLive(map.partitions[0]), 0);
  EXPECT_EQ(map.CountUnderReplicated(), 16);
}

TEST(ClusterMap, APartitionMovesUntilItsSetAndPrimaryAreTheTargets) {
  ClusterMap map = SettledMap();
  map.partitions[0].target.clear();
  map.partitions[1].replicas = {kA, kC, kB};
  map.partitions[1].target = {kA.member, kB.member, kC.member};
  EXPECT_EQ(map.CountMoving(), 0);
  map.partitions[2].replicas = {kB, kA};
  map.partitions[3].replicas = {kA, kC};
  map.partitions[4].replicas = {kA, kB, kC};
  map.partitions[5].replicas = {kA};
  EXPECT_EQ(map.CountMoving(), 4);
}

TEST(ClusterMap, APartitionIsNamedByItsShards) {
  EXPECT_EQ(SettledMap().NameOf(0), "shards 0 to 63");
  EXPECT_EQ(SettledMap().NameOf(15), "shards 960 to 1023");
}

}  // namespace
}  // namespace parashard
