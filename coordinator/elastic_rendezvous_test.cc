#include "coordinator/elastic_rendezvous.h"

#include <deque>
#include <future>

#include "coordinator/job_policy.h"
#include "coordinator/membership.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using proto::Elasticity;

const Endpoint kAddress{"host", 1};

class ElasticTest : public testing::Test {
 protected:
  struct Trainer {
    // Joins the first generation, or the one after its last.
    absl::Status Join() {
      if (job) elastic = job->elastic();
      elastic.min_size = min_size;
      job.reset();
      return job.emplace(process.runtime, role, cancellation.emplace(), nullptr, elastic).Join();
    }

    FakeWorld::Process& process;
    Role role;
    ElasticJoin elastic;
    uint32_t min_size = 1;
    std::optional<Cancellation> cancellation;
    std::optional<Membership> job;
  };

  ElasticTest() {
    // A trainer is unheard between two generations, while the world's clock runs on.
    world_.timeouts.failover = Seconds(100);
    world_.timeouts.peer = Seconds(300);
    const Runtime& host = world_.NewProcess().runtime;
    listener_ = Must(Listener::Bind(host, kAddress));
    policy_.emplace(host, listener_->liveness(), JobPolicy::Options{});
    coordinator_.emplace(*policy_);
    listener_->Start({{proto::Service::Coordinator, &*coordinator_}});
  }
  ~ElasticTest() override { listener_->Stop(); }

  Trainer& Add(uint32_t id, uint32_t size, Elasticity elasticity = Elasticity::Resize) {
    return trainers_.emplace_back(
        world_.NewProcess(),
        Role{.rank = id, .trainer_count = size, .servers = {kAddress}, .job_id = "job"},
        ElasticJoin{elasticity});
  }
  void StartJob(uint32_t size, Elasticity elasticity = Elasticity::Resize) {
    for (uint32_t id = 0; id < size; ++id) Must(Add(id, size, elasticity).Join());
  }
  std::future<absl::Status> JoinLater(Trainer& trainer) {
    return std::async(std::launch::async, [&trainer] { return trainer.Join(); });
  }

  FakeWorld world_{{.drop = 0.02, .repeat = 0.15, .delay = 0.15}};
  std::unique_ptr<Listener> listener_;
  std::optional<JobPolicy> policy_;
  std::optional<Coordinator> coordinator_;
  std::deque<Trainer> trainers_;
};

TEST_F(ElasticTest, TheSurvivorsGetNewRanksInTheOrderOfTheirIds) {
  StartJob(3);
  trainers_[0].process.frozen = true;
  const auto ranks = InParallel(2, [&](uint32_t index) {
    Trainer& trainer = trainers_[1 + index];
    EXPECT_TRUE(IsRegrouping(trainer.job->Barrier("save")));
    Must(trainer.Join());
    EXPECT_EQ(trainer.job->role().rank, index);
    EXPECT_EQ(trainer.job->role().trainer_count, 2);
    return trainer.job->Barrier("go on");
  });
  EXPECT_THAT(ranks, testing::Each(absl::OkStatus()));
}

TEST_F(ElasticTest, TooFewSurvivorsWaitForAReplacement) {
  StartJob(2);
  trainers_[1].process.frozen = true;
  EXPECT_TRUE(IsRegrouping(trainers_[0].job->AwaitEnd()));
  trainers_[0].min_size = 2;
  auto survivor = JoinLater(trainers_[0]);
  world_.AwaitLog("waiting for a replacement, as trainer 1");
  Must(Add(5, 6).Join());
  Must(survivor.get());
  EXPECT_EQ(trainers_[0].job->role().trainer_count, 2);
}

TEST_F(ElasticTest, ANewcomerThatIsTooLateHearsThatTheJobIsDone) {
  StartJob(1);
  auto newcomer = JoinLater(Add(1, 2));
  while (!trainers_[0].job->has_newcomers()) Must(trainers_[0].job->Barrier("plan"));
  Must(trainers_[0].job->Leave(absl::OkStatus()));
  EXPECT_TRUE(IsJobDone(newcomer.get()));
}

TEST_F(ElasticTest, AReplacementThatIsTooLateHearsThatTheJobIsDone) {
  StartJob(2);
  trainers_[0].process.frozen = true;
  EXPECT_TRUE(IsRegrouping(trainers_[1].job->AwaitEnd()));
  Must(trainers_[1].Join());
  Must(trainers_[1].job->Leave(absl::OkStatus()));
  EXPECT_TRUE(IsJobDone(Add(0, 2).Join()));
}

TEST_F(ElasticTest, AnErrorOfItsOwnEndsTheJob) {
  StartJob(2);
  EXPECT_TRUE(FailsWith(trainers_[1].job->LeaveOrRegroup(Invalid("bad line")), "bad line"));
  EXPECT_TRUE(FailsWith(trainers_[0].job->AwaitEnd(), "trainer 1: bad line"));
}

TEST_F(ElasticTest, ATrainerOfAnEarlierRunCannotDisturbTheNext) {
  StartJob(1);
  trainers_[0].process.frozen = true;
  world_.Elapse(1.1 * world_.timeouts.peer);
  Must(Add(0, 1).Join());
  trainers_[0].process.frozen = false;
  EXPECT_TRUE(FailsWith(trainers_[0].Join(), "is over"));
  Must(trainers_[1].job->Barrier("save"));
}

TEST_F(ElasticTest, AJobThatNeedsReplacementsWaitsOutAShortPause) {
  StartJob(2, Elasticity::Replace);
  trainers_[1].process.frozen = true;
  world_.Elapse(1.2 * world_.timeouts.failover);
  trainers_[1].process.frozen = false;
  const auto met = InParallel(2, [&](uint32_t id) { return trainers_[id].job->Barrier("save"); });
  EXPECT_THAT(met, testing::Each(absl::OkStatus()));
}

}  // namespace
}  // namespace parashard
