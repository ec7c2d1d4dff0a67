#include "coordinator/job_policy.h"

#include <future>

#include "absl/strings/escaping.h"
#include "common/flat.h"
#include "coordinator/membership.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

const Endpoint kAddress{"host", 1};

class JobTest : public testing::Test {
 protected:
  struct Member {
    Member(FakeWorld::Process& process, const Role& role)
        : process(process), job(process.runtime, role, cancellation) {}

    FakeWorld::Process& process;
    Cancellation cancellation;
    Membership job;
  };

  void StartServer(const Buffer& state = {}, bool expects_host = false) {
    host_ = &world_.NewProcess();
    listener_ = Must(Listener::Bind(host_->runtime, kAddress));
    policy_.emplace(host_->runtime, listener_->liveness(),
                    JobPolicy::Options{write_state_, expects_host});
    policy_->Restore(state);
    coordinator_.emplace(*policy_);
    listener_->Start({{proto::Service::Coordinator, &*coordinator_}});
  }
  ~JobTest() override {
    if (listener_ != nullptr) listener_->Stop();
  }

  Membership& Add(uint32_t rank, uint32_t trainers, const std::string& job_id = "") {
    const Role role{
        .rank = rank, .trainer_count = trainers, .servers = {kAddress}, .job_id = job_id};
    return members_.emplace_back(world_.NewProcess(), role).job;
  }
  void StartJob(uint32_t trainers) {
    StartServer();
    for (uint32_t rank = 0; rank < trainers; ++rank) Must(Add(rank, trainers).Join());
  }
  Membership& Trainer(uint32_t rank) { return members_[rank].job; }

  FakeWorld world_{{.drop = 0.15, .repeat = 0.15, .delay = 0.15}};
  FakeWorld::Process* host_ = nullptr;
  std::unique_ptr<Listener> listener_;
  JobPolicy::StateWriter write_state_;
  std::optional<JobPolicy> policy_;
  std::optional<Coordinator> coordinator_;
  std::deque<Member> members_;
};

TEST_F(JobTest, BarriersGiveEveryTrainerTheSameExactResult) {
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

TEST_F(JobTest, AStoredJobWithARankOutOfRangeIsDropped) {
  proto::JobStateT state;
  state.spec = std::make_unique<proto::JoinT>(proto::JoinT{.size = 1, .server_count = 1});
  state.members.push_back(std::make_unique<proto::MemberStateT>());
  state.members[0]->join = std::make_unique<proto::JoinT>(*state.spec);
  state.members[0]->join->rank = 1 << 30;
  StartServer(Pack(state));
  Must(Add(0, 1).Join());
  EXPECT_EQ(Must(Trainer(0).Sum("add", std::vector<double>{5}))[0], 5);
}

TEST_F(JobTest, ASlowWriteDelaysTheReplyButNoHeartbeat) {
  const Future<absl::Status> writing;
  const Future<absl::Status> written;
  write_state_ = [writing, written](const Buffer& state) {
    if (Must(Unpack<proto::JobStateT>(state, "")).completed_barriers == 0) return absl::OkStatus();
    writing.Set(absl::OkStatus());
    return written.Wait();
  };
  StartJob(1);
  auto barrier = std::async(std::launch::async, [&] { return Trainer(0).Barrier("save"); });
  Must(writing.Wait());
  world_.Elapse(2 * world_.timeouts.peer);
  EXPECT_EQ(barrier.wait_for(Seconds(0)), std::future_status::timeout);
  written.Set(absl::OkStatus());
  Must(barrier.get());
}

TEST_F(JobTest, NoTrainerHearsOfAChangeThatCouldNotBeStored) {
  const Future<absl::Status> failed;
  write_state_ = [failed](const Buffer& state) {
    if (Must(Unpack<proto::JobStateT>(state, "")).completed_barriers == 0) return absl::OkStatus();
    failed.Set(absl::OkStatus());
    return absl::ResourceExhaustedError("the disk is full");
  };
  StartJob(1);
  auto barrier = std::async(std::launch::async, [&] { return Trainer(0).Barrier("save"); });
  Must(failed.Wait());
  world_.Elapse(world_.timeouts.peer);
  listener_->SetFailed(absl::ResourceExhaustedError("the disk is full"));
  EXPECT_TRUE(FailsWith(barrier.get(), "the disk is full"));
}

TEST_F(JobTest, BarriersGoOnWhileTheStoreIsAway) {
  const auto is_away = std::make_shared<std::atomic<bool>>();
  write_state_ = [is_away](const Buffer&) {
    return *is_away ? absl::UnavailableError("it is away") : absl::OkStatus();
  };
  StartJob(1);
  *is_away = true;
  for (int round = 0; round < 3; ++round) Must(Trainer(0).Barrier("plan"));
}

TEST_F(JobTest, ReportsAddUpWithinARound) {
  StartJob(2);
  EXPECT_EQ(Must(Trainer(0).Report(0, std::vector<double>{5}))[0], 5);
  EXPECT_EQ(Must(Trainer(1).Report(0, std::vector<double>{2}))[0], 7);
  EXPECT_EQ(Must(Trainer(1).Report(1, std::vector<double>{1}))[0], 1);
}

TEST_F(JobTest, ASlowTrainerIsWaitedForAndNamedInTheLog) {
  StartJob(2);
  auto waiting = std::async([&] { return Trainer(0).Barrier("load"); });
  world_.AwaitLog("waiting for trainer 1 to load");
  world_.Elapse(2 * world_.timeouts.peer);
  Must(Trainer(1).Barrier("load"));
  Must(waiting.get());
}

TEST_F(JobTest, ATrainerMayComeBeforeTheServer) {
  Membership& early = Add(0, 1);
  auto joined = std::async([&] { return early.Join(); });
  world_.AwaitLog("waiting for server 0 (host:1) to start");
  StartServer();
  Must(joined.get());
}

TEST_F(JobTest, WhoeverNeverComesIsNamed) {
  world_.timeouts.start = Seconds(60);
  EXPECT_TRUE(FailsWith(Add(0, 1).Join(), "server 0 (host:1) did not arrive within 60 s"));
  StartServer();
  Membership& only = Add(1, 3);
  Must(only.Join());
  EXPECT_TRUE(FailsWith(only.Barrier("start"), "trainer 0 and trainer 2 did not arrive"));
}

TEST_F(JobTest, AFrozenTrainerIsNamedToTheOthersAndLearnsOfItWhenItThaws) {
  StartJob(3);
  members_[1].process.frozen = true;
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("save"), "trainer 1 (pid", "silent for 30 s"));
  EXPECT_TRUE(FailsWith(Trainer(2).AwaitEnd(), "trainer 1"));
  members_[1].process.frozen = false;
  EXPECT_TRUE(FailsWith(Trainer(1).AwaitEnd(), "trainer 1"));
}

TEST_F(JobTest, AFrozenServerIsNamed) {
  StartJob(2);
  host_->frozen = true;
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("save"), "server 0 (host:1) has been silent"));
}

TEST_F(JobTest, AJobThatIsSuspendedAsAWholeCarriesOn) {
  StartJob(1);
  host_->frozen = members_[0].process.frozen = true;
  world_.Elapse(2 * world_.timeouts.peer);
  host_->frozen = members_[0].process.frozen = false;
  world_.Elapse(Seconds(2));
  Must(Trainer(0).Barrier("save"));
}

TEST_F(JobTest, OneTrainersErrorReachesTheOthers) {
  StartJob(2);
  EXPECT_EQ(Trainer(1).Leave(Invalid("bad line")).message(), "trainer 1: bad line");
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("save"), "trainer 1"));
}

TEST_F(JobTest, TrainersThatWaitForDifferentThingsGetAnError) {
  StartJob(2);
  for (const absl::Status& met : InParallel(
           2, [&](uint32_t rank) { return Trainer(rank).Barrier(rank == 0 ? "save" : "load"); })) {
    EXPECT_TRUE(FailsWith(met, "to save", "to load"));
  }
}

TEST_F(JobTest, WaitingForATrainerThatHasLeftIsAnError) {
  StartJob(2);
  Must(Trainer(1).Leave(absl::OkStatus()));
  EXPECT_TRUE(FailsWith(Trainer(0).Barrier("save"), "trainer 1", "has left"));
}

TEST_F(JobTest, AStrayProcessThatComesFirstDoesNotLockOutTheHost) {
  StartJob(1);
  Member host(*host_, {.is_server = true, .servers = {kAddress}, .job_id = "own"});
  Must(host.job.Join());
  Must(Add(0, 1, "own").Join());
  EXPECT_TRUE(FailsWith(Trainer(0).AwaitEnd(), "job"));
}

TEST_F(JobTest, AHostThatJoinsAfterTheEndHearsOfIt) {
  StartServer({}, /*expects_host=*/true);
  Must(Add(0, 1).Join());
  Must(Trainer(0).Leave(absl::OkStatus()));
  Member host(*host_, {.is_server = true, .servers = {kAddress}});
  Must(host.job.Join());
  Must(host.job.AwaitEnd());
}

TEST_F(JobTest, AFailureBeforeTheHostJoinsReachesThoseWhoComeLater) {
  StartServer({}, /*expects_host=*/true);
  Must(Add(0, 2).Join());
  Trainer(0).Leave(Invalid("bad line")).IgnoreError();
  Must(Add(1, 2).Join());
  EXPECT_TRUE(FailsWith(Trainer(1).AwaitEnd(), "trainer 0: bad line"));
}

TEST_F(JobTest, AStrayJobThatHasEndedIsNotTheHosts) {
  StartServer({}, /*expects_host=*/true);
  Must(Add(0, 1).Join());
  Must(Trainer(0).Leave(absl::OkStatus()));
  Member host(*host_, {.is_server = true, .servers = {kAddress}, .job_id = "own"});
  Must(host.job.Join());
  Must(Add(0, 1, "own").Join());
  Must(Trainer(1).Barrier("save"));
}

TEST_F(JobTest, ANewRunNeedNotWaitForThePeerTimeOutOfOneThatIsAllSilent) {
  world_.timeouts.peer = Seconds(1e6);
  StartJob(2);
  members_[0].process.frozen = members_[1].process.frozen = true;
  Must(Add(0, 2).Join());
  Must(Add(1, 2).Join());
  const auto met = InParallel(2, [&](uint32_t rank) { return Trainer(2 + rank).Barrier("save"); });
  EXPECT_THAT(met, testing::Each(absl::OkStatus()));
}

TEST_F(JobTest, ANewRunOutwaitsADeadOneAndAnotherThatGaveUp) {
  world_.timeouts.failover = world_.timeouts.peer;
  StartJob(1);
  members_[0].process.frozen = true;
  world_.Elapse(Seconds(5));
  Membership& impatient = Add(0, 1);
  auto gave_up = std::async([&] { return impatient.Join(); });
  world_.AwaitLog("waiting to see whether the job before is still alive");
  members_[1].process.frozen = true;
  members_[1].cancellation.Cancel(Invalid("stopped"));
  EXPECT_TRUE(FailsWith(gave_up.get(), "stopped"));
  Must(Add(0, 1).Join());
  Must(Trainer(2).Barrier("save"));
}

TEST_F(JobTest, StrayProcessesAreRefusedWithoutHarmAndTheNextJobIsServed) {
  StartJob(1);
  EXPECT_TRUE(FailsWith(Add(0, 1).Join(), "trainer 0", "already joined"));
  EXPECT_TRUE(FailsWith(Add(1, 2).Join(), "2 trainers", "1 trainer"));
  EXPECT_TRUE(FailsWith(Add(0, 1, "next").Join(), "job id \"next\""));
  Must(Trainer(0).Barrier("save"));
  // A delayed duplicate of the refused request for "next" would start that job first.
  world_.Elapse(world_.timeouts.peer);
  Must(Trainer(0).Leave(absl::OkStatus()));
  Must(Add(0, 1, "next").Join());
}

// The body of the file `job` as format 1 stores it. The job "ctr" has two servers and two trainers,
// with the clients 10, 11, 20 and 21. Server 0 has the lineage 77, and server 1 has left. The last
// of three barriers gathered "zero" and "one".
constexpr char kFormat1Job[] =
    "100000000c0018000400080010000c000c000000f4010000440000000c0000000300000000000000020000002000"
    "000004000000eeffffff04000000030000006f6e650000000600080004000600000004000000040000007a65726f"
    "0400000030010000c8000000680000000c0000000800100008000400080000001c00000015000000000000001000"
    "1800040008000c000000100014001000000024000000020000000200000001000000040000000b00000070696420"
    "3231206f6e2062000300000063747200080014000800040008000000200000001400000000000000000000001000"
    "1400040008000c0000000000100010000000200000000200000002000000040000000b000000706964203230206f"
    "6e206200030000006374720000000a0018000c00080007000a00000000000001200000000b000000000000000000"
    "000010001c0008000c00100007001400180010000000000000012400000002000000020000000100000004000000"
    "0b000000706964203131206f6e2061000300000063747200080016000800040008000000240000000a0000000000"
    "00000000000000001200240008000c001000070000001400180012000000000000012c0000000200000002000000"
    "100000004d00000000000000000000000b000000706964203130206f6e2061000300000063747200000012002000"
    "08000c001000070000001400180012000000000000012800000002000000020000000c0000004d00000000000000"
    "0b000000706964203130206f6e2061000300000063747200";

// Gives the channels that call it the given client ids, in the order of their first calls.
class Impersonator final : public Service {
 public:
  Impersonator(Service& service, std::vector<uint64_t> ids)
      : service_(service), ids_(std::move(ids)) {}

  void Handle(Request request) override {
    request.client = ids_.at(order_.try_emplace(request.client, order_.size()).first->second);
    service_.Handle(std::move(request));
  }
  void Tick() override { service_.Tick(); }

 private:
  Service& service_;
  const std::vector<uint64_t> ids_;
  std::map<uint64_t, size_t> order_;
};

TEST(StoredJob, OfFormat1IsResumedAndWrittenAgainWithTheSameBytes) {
  std::string bytes;
  ASSERT_TRUE(absl::HexStringToBytes(kFormat1Job, &bytes));
  FakeWorld world;
  const Runtime& runtime = world.NewProcess().runtime;
  const auto listener = Must(Listener::Bind(runtime, kAddress));
  std::vector<std::string> written;
  const auto write = [&](const Buffer& state) {
    written.emplace_back(state.view());
    return absl::OkStatus();
  };
  JobPolicy policy(runtime, listener->liveness(), {.write_state = write});
  policy.Restore(Buffer::CopyOf(bytes));
  Must(policy.Commit());
  EXPECT_THAT(written, testing::ElementsAre(bytes));

  Coordinator coordinator(policy);
  Impersonator trainers(coordinator, {20, 21});
  listener->Start({{proto::Service::Coordinator, &trainers}});
  Channel first(runtime, "server 0", kAddress);
  Channel second(runtime, "server 0", kAddress);
  const auto gather = [](Channel& channel, uint64_t number, std::string_view value) {
    return CoordinatorClient(channel).Call(proto::ArriveT{.number = number, .label = "gather"},
                                           {Buffer::CopyOf(value)});
  };
  const auto joined = [](const CoordinatorClient::Reply& reply) {
    return std::string(Buffer::Join(Must(reply.Wait()).arrays).view());
  };
  // Trainer 0 has lost the reply to the last barrier, and asks again.
  EXPECT_EQ(joined(gather(first, 2, "zero")), "zeroone");
  const CoordinatorClient::Reply next = gather(second, 3, "b");
  EXPECT_EQ(joined(gather(first, 3, "a")), "ab");
  EXPECT_EQ(joined(next), "ab");
  listener->Stop();
}

}  // namespace
}  // namespace parashard
