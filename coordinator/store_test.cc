#include "coordinator/store.h"

#include <future>

#include "common/flat.h"
#include "coordinator/membership.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

const Endpoint kAddress{"host", 1};

class StoreTest : public testing::Test {
 protected:
  struct Member {
    Member(FakeWorld::Process& process, const Role& role)
        : process(process), job(process.runtime, role, cancellation) {}

    FakeWorld::Process& process;
    Cancellation cancellation;
    Membership job;
  };

  void StartStore(const Buffer& kept = {}, bool expects_host = false) {
    host_ = &world_.NewProcess();
    listener_ = Must(Listener::Bind(host_->runtime, kAddress));
    store_.emplace(host_->runtime, listener_->presence());
    store_->Restore(kept);
    if (expects_host) store_->ExpectHost();
    listener_->Start({{proto::Service::Store, &*store_}});
  }
  ~StoreTest() override {
    if (listener_ != nullptr) listener_->Stop();
  }

  Membership& Add(uint32_t rank, uint32_t trainers, const std::string& job_id = "") {
    const Role role{
        .rank = rank, .trainer_count = trainers, .servers = {kAddress}, .job_id = job_id};
    return members_.emplace_back(world_.NewProcess(), role).job;
  }
  void StartJob(uint32_t trainers) {
    StartStore();
    for (uint32_t rank = 0; rank < trainers; ++rank) Must(Add(rank, trainers).Join());
  }
  Membership& Trainer(uint32_t rank) { return members_[rank].job; }

  FakeWorld world_{{.drop = 0.15, .repeat = 0.15, .delay = 0.15}};
  FakeWorld::Process* host_ = nullptr;
  std::unique_ptr<Listener> listener_;
  std::optional<Store> store_;
  std::deque<Member> members_;
};

TEST_F(StoreTest, MeetingsGiveEveryTrainerTheSameExactResult) {
  StartJob(3);
  const auto left = InParallel(3, [&](uint32_t rank) {
    for (int round = 0; round < 15; ++round) {
      EXPECT_THAT(Must(Trainer(rank).Sum("add", std::vector<double>{1, 1.0 * rank * round})),
                  testing::ElementsAre(3, 3 * round));
      EXPECT_THAT(Must(Trainer(rank).Gather("gather", std::string(rank, 'x'))),
                  testing::ElementsAre("", "x", "xx"));
    }
    return Trainer(rank).Leave(absl::OkStatus());
  });
  EXPECT_THAT(left, testing::Each(absl::OkStatus()));
}

TEST_F(StoreTest, AKeptJobWhoseMemberHasNoPlaceIsDropped) {
  proto::KeptJobT kept;
  kept.first = std::make_unique<proto::JoinT>(proto::JoinT{.trainer_count = 1, .server_count = 1});
  kept.members.push_back(std::make_unique<proto::KeptMemberT>());
  kept.members[0]->joined = std::make_unique<proto::JoinT>(*kept.first);
  kept.members[0]->joined->rank = 1 << 30;
  StartStore(Pack(kept));
  Must(Add(0, 1).Join());
  EXPECT_EQ(Must(Trainer(0).Sum("add", std::vector<double>{5}))[0], 5);
}

TEST_F(StoreTest, ReportsAddUpWithinARound) {
  StartJob(2);
  EXPECT_EQ(Must(Trainer(0).Report(0, std::vector<double>{5}))[0], 5);
  EXPECT_EQ(Must(Trainer(1).Report(0, std::vector<double>{2}))[0], 7);
  EXPECT_EQ(Must(Trainer(1).Report(1, std::vector<double>{1}))[0], 1);
}

TEST_F(StoreTest, ASlowTrainerIsWaitedForAndNamedInTheLog) {
  StartJob(2);
  auto waiting = std::async([&] { return Trainer(0).Barrier("load"); });
  world_.AwaitLog("waiting for trainer 1 to load");
  world_.Pass(2 * world_.timeouts.peer);
  Must(Trainer(1).Barrier("load"));
  Must(waiting.get());
}

TEST_F(StoreTest, ATrainerMayComeBeforeTheServer) {
  Membership& early = Add(0, 1);
  auto joined = std::async([&] { return early.Join(); });
  world_.AwaitLog("waiting for server 0 (host:1) to start");
  StartStore();
  Must(joined.get());
}

TEST_F(StoreTest, WhoeverNeverComesIsNamed) {
  world_.timeouts.start = Seconds(60);
  EXPECT_TRUE(FailsWith(Add(0, 1).Join(), "server 0 (host:1) did not arrive within 60 s"));
  StartStore();
  Membership& only = Add(1, 3);
  Must(only.Join());
  EXPECT_TRUE(FailsWith(only.Barrier("start"), "trainer 0 and trainer 2 did not arrive"));
}

TEST_F(StoreTest, AFrozenTrainerIsNamedToTheOthersAndLearnsOfItWhenItThaws) {
  StartJob(3);
  members_[1].process.frozen = true;
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("meet"), "trainer 1 (pid", "silent for 30 s"));
  EXPECT_TRUE(FailsWith(Trainer(2).AwaitEnd(), "trainer 1"));
  members_[1].process.frozen = false;
  EXPECT_TRUE(FailsWith(Trainer(1).AwaitEnd(), "trainer 1"));
}

TEST_F(StoreTest, AFrozenServerIsNamed) {
  StartJob(2);
  host_->frozen = true;
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("meet"), "server 0 (host:1) has been silent"));
}

TEST_F(StoreTest, AJobThatIsSuspendedAsAWholeCarriesOn) {
  StartJob(1);
  host_->frozen = members_[0].process.frozen = true;
  world_.Pass(2 * world_.timeouts.peer);
  host_->frozen = members_[0].process.frozen = false;
  world_.Pass(Seconds(2));
  Must(Trainer(0).Barrier("meet"));
}

TEST_F(StoreTest, OneTrainersErrorReachesTheOthers) {
  StartJob(2);
  EXPECT_EQ(Trainer(1).Leave(Invalid("bad line")).message(), "trainer 1: bad line");
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("meet"), "trainer 1"));
}

TEST_F(StoreTest, TrainersThatWaitForDifferentThingsGetAnError) {
  StartJob(2);
  for (const absl::Status& met : InParallel(
           2, [&](uint32_t rank) { return Trainer(rank).Barrier(rank == 0 ? "save" : "load"); })) {
    EXPECT_TRUE(FailsWith(met, "to save", "to load"));
  }
}

TEST_F(StoreTest, WaitingForATrainerThatHasLeftIsAnError) {
  StartJob(2);
  Must(Trainer(1).Leave(absl::OkStatus()));
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("save"), "trainer 1", "has left"));
}

TEST_F(StoreTest, AStrangerWhoComesFirstDoesNotLockOutTheHost) {
  StartJob(1);
  Member host(*host_, {.is_server = true, .servers = {kAddress}, .job_id = "own"});
  Must(host.job.Join());
  Must(Add(0, 1, "own").Join());
  EXPECT_TRUE(FailsWith(Trainer(0).AwaitEnd(), "job"));
}

TEST_F(StoreTest, AHostThatJoinsAfterTheEndHearsOfIt) {
  StartStore({}, /*expects_host=*/true);
  Must(Add(0, 1).Join());
  Must(Trainer(0).Leave(absl::OkStatus()));
  Member host(*host_, {.is_server = true, .servers = {kAddress}});
  Must(host.job.Join());
  Must(host.job.AwaitEnd());
}

TEST_F(StoreTest, AFailureBeforeTheHostJoinsReachesThoseWhoComeLater) {
  StartStore({}, /*expects_host=*/true);
  Must(Add(0, 2).Join());
  Trainer(0).Leave(Invalid("bad line")).IgnoreError();
  Must(Add(1, 2).Join());
  EXPECT_TRUE(FailsWith(Trainer(1).AwaitEnd(), "trainer 0: bad line"));
}

TEST_F(StoreTest, AStrangersJobThatHasEndedIsNotTheHosts) {
  StartStore({}, /*expects_host=*/true);
  Must(Add(0, 1).Join());
  Must(Trainer(0).Leave(absl::OkStatus()));
  Member host(*host_, {.is_server = true, .servers = {kAddress}, .job_id = "own"});
  Must(host.job.Join());
  Must(Add(0, 1, "own").Join());
  Must(Trainer(1).Barrier("meet"));
}

TEST_F(StoreTest, ANewRunOutwaitsADeadOneAndAnotherThatGaveUp) {
  StartJob(1);
  members_[0].process.frozen = true;
  world_.Pass(Seconds(5));
  Membership& impatient = Add(0, 1);
  auto gave_up = std::async([&] { return impatient.Join(); });
  world_.AwaitLog("waiting to see whether the job before is still alive");
  members_[1].process.frozen = true;
  members_[1].cancellation.Cancel(Invalid("stopped"));
  EXPECT_TRUE(FailsWith(gave_up.get(), "stopped"));
  Must(Add(0, 1).Join());
  Must(Trainer(2).Barrier("meet"));
}

TEST_F(StoreTest, StrangersAreRefusedWithoutHarmAndTheNextJobIsServed) {
  StartJob(1);
  EXPECT_TRUE(FailsWith(Add(0, 1).Join(), "trainer 0", "already joined"));
  EXPECT_TRUE(FailsWith(Add(1, 2).Join(), "2 trainers", "1 trainer"));
  EXPECT_TRUE(FailsWith(Add(0, 1, "next").Join(), "job id \"next\""));
  Must(Trainer(0).Barrier("meet"));
  Must(Trainer(0).Leave(absl::OkStatus()));
  Must(Add(0, 1, "next").Join());
}

}  // namespace
}  // namespace parashard
