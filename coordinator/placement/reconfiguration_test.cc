#include "coordinator/placement/reconfiguration.h"

#include <vector>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

using ::testing::ElementsAre;
using Members = std::vector<uint64_t>;
using Progress = proto::LearnerProgress;

constexpr uint64_t kA = 1;
constexpr uint64_t kB = 2;
constexpr uint64_t kC = 3;
constexpr uint64_t kD = 4;

// Four members that are up. The helpers are about partition 0, unless they are given another.
class Reconfiguration : public testing::Test {
 protected:
  Reconfiguration() {
    for (const uint64_t id : {kA, kB, kC, kD}) {
      map_.members[id] = {.incarnation = {id, /*run=*/1, /*boot=*/1}};
      news_[id].is_responsive = true;
    }
  }

  void AddPartition(const Members& set, const Members& target) {
    Placement& added = map_.partitions.emplace_back(map_.version, map_.version);
    for (const uint64_t id : set) added.replicas.push_back(map_.members.at(id).incarnation);
    added.target = target;
  }

  void TakeDown(uint64_t member) {
    map_.members.at(member).is_down = true;
    news_.erase(member);
  }
  void Restart(uint64_t member) {
    map_.members.at(member).is_down = false;
    ++map_.members.at(member).incarnation.run;
    news_[member] = {.is_responsive = true, .is_new = true};
  }
  void Reboot(uint64_t member) {
    Restart(member);
    ++map_.members.at(member).incarnation.boot;
  }

  // Replaces the member's report with an empty one about the present entry.
  proto::PartitionReportT& ReportFrom(uint64_t member, uint32_t id = 0) {
    return news_.at(member).partitions[id] = {.partition = id, .version = partition(id).version};
  }
  proto::PartitionReportT& ReportServing(uint32_t id = 0) {
    proto::PartitionReportT& report = ReportFrom(partition(id).primary().member, id);
    report.is_serving = true;
    return report;
  }

  void Review() {
    ++map_.version;
    Reconfigure(map_, news_, gone_);
  }

  const Placement& partition(uint32_t id = 0) const { return map_.partitions.at(id); }
  Members set(uint32_t id = 0) const {
    Members members;
    for (const Incarnation& replica : partition(id).replicas) members.push_back(replica.member);
    return members;
  }
  uint64_t learner(uint32_t id = 0) const { return partition(id).learner.member; }
  bool has_new_epoch() const { return partition().epoch == map_.version; }

  ClusterMap map_{.version = 1, .replica_count = 2};
  std::map<uint64_t, MemberNews> news_;
  std::set<uint64_t> gone_;
};

TEST_F(Reconfiguration, ASettledPartitionStaysAsItIs) {
  AddPartition({kA, kB}, {kA, kB});
  const Placement before = partition();
  ReportServing();
  Review();
  EXPECT_TRUE(partition() == before);
}

TEST_F(Reconfiguration, ABackupTakesOverInANewEpoch) {
  AddPartition({kA, kB}, {kB, kC});
  TakeDown(kA);
  Review();
  EXPECT_THAT(set(), ElementsAre(kB));
  EXPECT_TRUE(has_new_epoch());
}

TEST_F(Reconfiguration, ABackupThatIsHeardGoesBeforeOneInDoubt) {
  AddPartition({kA, kB, kC}, {kB, kC});
  TakeDown(kA);
  news_[kB].is_responsive = false;
  Review();
  EXPECT_THAT(set(), ElementsAre(kC, kB));
}

TEST_F(Reconfiguration, ASetDoesNotShrinkToAMemberInDoubt) {
  AddPartition({kA, kB}, {kB, kC});
  TakeDown(kA);
  news_[kB].is_responsive = false;
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
}

TEST_F(Reconfiguration, ABackupThatItsPrimaryDoesNotHearLeavesInTheSameEpoch) {
  AddPartition({kA, kB}, {kA, kB});
  ReportServing().silent = {kB};
  Review();
  EXPECT_THAT(set(), ElementsAre(kA));
  EXPECT_FALSE(has_new_epoch());
  EXPECT_EQ(partition().version, map_.version);
}

TEST_F(Reconfiguration, AReportAboutAnOlderEntryIsIgnored) {
  AddPartition({kA, kB}, {kA, kB});
  proto::PartitionReportT& report = ReportServing();
  report.silent = {kB};
  --report.version;
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
}

TEST_F(Reconfiguration, ARestartedPrimaryGivesWayToABackupThatRunsOn) {
  AddPartition({kA, kB}, {kA, kB});
  Restart(kA);
  Review();
  EXPECT_THAT(set(), ElementsAre(kB));
  ReportServing();
  Review();
  EXPECT_EQ(learner(), kA);
}

TEST_F(Reconfiguration, APrimaryThatLacksItsReplicaGivesWay) {
  AddPartition({kA, kB}, {kA, kB});
  ReportFrom(kA).is_missing = true;
  Review();
  EXPECT_THAT(set(), ElementsAre(kB));
}

TEST_F(Reconfiguration, WithNoMemberLeftTheSetWaits) {
  AddPartition({kA, kB}, {kC, kD});
  const Placement before = partition();
  TakeDown(kA);
  TakeDown(kB);
  gone_ = {kA};
  Review();
  EXPECT_TRUE(partition() == before);
}

TEST_F(Reconfiguration, AfterAllHaveRestartedTheLongestLogWins) {
  AddPartition({kA, kB}, {kA, kB});
  Reboot(kA);
  Reboot(kB);
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
  EXPECT_TRUE(has_new_epoch());
  ReportFrom(kA).behind = {kA};
  Review();
  EXPECT_THAT(set(), ElementsAre(kB));
  EXPECT_TRUE(has_new_epoch());
}

TEST_F(Reconfiguration, ARestartedMemberWithAWholeLogWaitsForTheOthersOnlyAWhile) {
  AddPartition({kA, kB}, {kA, kB});
  TakeDown(kA);
  Restart(kB);
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
  news_[kB].is_new = false;
  Review();
  EXPECT_THAT(set(), ElementsAre(kB));
  EXPECT_TRUE(has_new_epoch());
}

TEST_F(Reconfiguration, AMemberThatMayHaveLostItsLogsEndNeverGoesOnWithoutTheOthers) {
  AddPartition({kA, kB}, {kA, kB});
  TakeDown(kA);
  Reboot(kB);
  news_[kB].is_new = false;
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
  EXPECT_FALSE(has_new_epoch());
}

TEST_F(Reconfiguration, ALogCountsAsWholeAgainOnceThePrimaryServes) {
  AddPartition({kA, kB}, {kA, kB});
  Reboot(kA);
  Reboot(kB);
  Review();
  EXPECT_EQ(partition().primary().boot, 1);
  ReportServing();
  Review();
  EXPECT_EQ(partition().primary().boot, 2);
}

TEST_F(Reconfiguration, AMoveCopiesThenHandsOverThenLeaves) {
  AddPartition({kA, kB}, {kC, kB});
  ReportServing();
  Review();
  EXPECT_EQ(learner(), kC);
  EXPECT_EQ(partition().learner_since, map_.version);

  ReportServing();
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));

  ReportServing().learner = Progress::CaughtUp;
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB, kC));
  EXPECT_EQ(learner(), 0);

  ReportServing();
  Review();
  EXPECT_THAT(set(), ElementsAre(kC, kB, kA));
  EXPECT_TRUE(has_new_epoch());

  // The former primary stays until the new one has aligned the logs.
  ReportFrom(kC);
  Review();
  EXPECT_THAT(set(), ElementsAre(kC, kB, kA));

  ReportServing();
  Review();
  EXPECT_THAT(set(), ElementsAre(kC, kB));
}

TEST_F(Reconfiguration, ALearnerNeverTakesOver) {
  AddPartition({kA}, {kA, kB});
  ReportServing();
  Review();
  ASSERT_EQ(learner(), kB);
  TakeDown(kA);
  Review();
  EXPECT_THAT(set(), ElementsAre(kA));
  EXPECT_EQ(learner(), 0);
}

TEST_F(Reconfiguration, ALearnerThatHasRestartedDoesNotJoin) {
  AddPartition({kA}, {kA, kB});
  ReportServing();
  Review();
  ASSERT_EQ(learner(), kB);
  ReportServing().learner = Progress::CaughtUp;
  Restart(kB);
  Review();
  EXPECT_THAT(set(), ElementsAre(kA));
  EXPECT_EQ(learner(), 0);
}

TEST_F(Reconfiguration, AFailedCopyStartsAgainOnceTheLearnerHasRested) {
  AddPartition({kA}, {kA, kB});
  ReportServing();
  Review();
  ReportServing().learner = Progress::Failed;
  news_[kB].is_resting = true;
  Review();
  ReportServing();
  Review();
  EXPECT_EQ(learner(), 0);
  news_[kB].is_resting = false;
  Review();
  EXPECT_EQ(learner(), kB);
}

TEST_F(Reconfiguration, AServerHasOneCopyAtATimeAndMissingReplicasGoFirst) {
  AddPartition({kA, kB}, {kA, kD});
  AddPartition({kA}, {kA, kC});
  AddPartition({kB}, {kB, kC});
  for (const uint32_t id : {0, 1, 2}) ReportServing(id);
  Review();
  EXPECT_THAT((Members{learner(0), learner(1), learner(2)}), ElementsAre(0, kC, 0));
}

TEST_F(Reconfiguration, ASaveOfAnyPartitionPostponesAHandOver) {
  AddPartition({kA, kB}, {kB, kA});
  AddPartition({kC, kD}, {kC, kD});
  ReportServing(0);
  ReportServing(1).is_saving = true;
  Review();
  EXPECT_THAT(set(), ElementsAre(kA, kB));
  ReportServing(1);
  Review();
  EXPECT_THAT(set(), ElementsAre(kB, kA));
}

TEST_F(Reconfiguration, APartitionThatIsLostForGoodBeginsAgainAndNeedsALoad) {
  AddPartition({kA, kB}, {kC, kD});
  AddPartition({kC, kD}, {kC, kD});
  for (const uint64_t member : {kA, kB}) TakeDown(member);
  gone_ = {kA, kB};
  Review();
  EXPECT_THAT(set(0), ElementsAre(kC));
  EXPECT_EQ(partition(0).reset_in, map_.version);
  EXPECT_TRUE(partition(0).needs_load);
  EXPECT_EQ(partition(1).reset_in, 0);
}

TEST_F(Reconfiguration, AClusterThatHasLostEverythingIsSimplyEmpty) {
  AddPartition({kA}, {kC, kD});
  AddPartition({kB}, {kD, kC});
  for (const uint64_t member : {kA, kB}) TakeDown(member);
  gone_ = {kA};
  Review();
  EXPECT_EQ(partition(0).reset_in, 0) << "the other partition is still in doubt";
  gone_ = {kA, kB};
  Review();
  for (const Placement& one : map_.partitions) {
    EXPECT_EQ(one.reset_in, map_.version);
    EXPECT_FALSE(one.needs_load);
  }
}

}  // namespace
}  // namespace parashard
