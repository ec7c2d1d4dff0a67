#include "coordinator/rendezvous.h"

#include <deque>
#include <future>

#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::Each;

const Endpoint kMaster{"master", 1};

std::string Joined(const Frames& values) { return std::string(Buffer::Join(values).view()); }

class RendezvousTest : public testing::Test {
 protected:
  struct Node {
    Node(FakeWorld::Process& process, const proto::JoinT& join, bool is_host)
        : process(process),
          listener(is_host ? Must(Listener::Bind(process.runtime, kMaster)) : nullptr),
          rendezvous(process.runtime, "the master", kMaster, join, listener.get()) {
      if (is_host) listener->Start({{proto::Service::Coordinator, rendezvous.service()}});
    }
    ~Node() {
      if (listener != nullptr) listener->Stop();
    }

    FakeWorld::Process& process;
    const std::unique_ptr<Listener> listener;
    Rendezvous rendezvous;
  };

  // The first to be added is the host.
  Rendezvous& Add(proto::JoinT join) {
    join.noun = "node";
    return nodes_.emplace_back(world_.NewProcess(), join, nodes_.empty()).rendezvous;
  }
  static auto JoinAside(Rendezvous& rendezvous, const std::string& value = "") {
    return std::async(std::launch::async, [&, value] { return rendezvous.Join(value, nullptr); });
  }
  void JoinAll(uint32_t size) {
    for (uint32_t rank = 0; rank < size; ++rank) Add({.size = size, .rank = rank});
    InParallel(size,
               [&](uint32_t rank) { return Must(nodes_[rank].rendezvous.Join("", nullptr)); });
  }
  CoordinatorClient::Reply Arrive(uint32_t rank, proto::ArriveT request, Frames value = {}) {
    return nodes_[rank].rendezvous.client().Call(std::move(request), std::move(value));
  }
  CoordinatorClient::Reply Leave(uint32_t rank, proto::LeaveT request) {
    return nodes_[rank].rendezvous.client().Call(std::move(request), {}, /*timeout=*/Seconds(1e9));
  }

  FakeWorld world_{{.drop = 0.15, .repeat = 0.15, .delay = 0.15}};
  std::deque<Node> nodes_;
};

TEST_F(RendezvousTest, AssignsRanksInOrderOfArrivalButRank0ToTheHost) {
  Rendezvous& host = Add({.size = 3, .needs_rank = true});
  Rendezvous& early = Add({.size = 3, .needs_rank = true});
  auto first = JoinAside(early, "a");
  world_.AwaitLog("waiting for node 0 and node 2 to start");
  auto second = JoinAside(Add({.size = 3, .needs_rank = true}), "b");
  EXPECT_EQ(Joined(Must(host.Join("h", nullptr))), "hab");
  EXPECT_EQ(Joined(Must(first.get())), "hab");
  EXPECT_EQ(Joined(Must(second.get())), "hab");
  for (uint32_t rank = 0; rank < 3; ++rank) EXPECT_EQ(nodes_[rank].rendezvous.rank(), rank);
}

TEST_F(RendezvousTest, AnotherJobOrAnExtraNodeIsRefusedWithoutHarm) {
  auto host = JoinAside(Add({.size = 2}));
  EXPECT_TRUE(
      FailsWith(Add({.job = "other", .size = 2, .rank = 1}).Join("", nullptr), "\"other\""));
  Must(Add({.size = 2, .rank = 1}).Join("", nullptr));
  Must(host.get());
  EXPECT_TRUE(FailsWith(Add({.size = 2, .rank = 1}).Join("", nullptr), "already has its 2 nodes"));
}

TEST_F(RendezvousTest, ADisagreementReachesAll) {
  auto host = JoinAside(Add({.size = 2}));
  EXPECT_TRUE(FailsWith(Add({.size = 3, .rank = 1}).Join("", nullptr), "node 1 expects 3 nodes"));
  EXPECT_TRUE(FailsWith(host.get(), "node 1 expects 3 nodes"));
}

TEST_F(RendezvousTest, ANodeThatLeavesBeforeAllHaveJoinedMayBeStartedAgain) {
  auto host = JoinAside(Add({.size = 3}), "a");
  auto lost = JoinAside(Add({.size = 3, .rank = 1}), "lost");
  world_.AwaitLog("waiting for node 2 to start");
  Must(Leave(1, {.failure = "node 1 has stopped"}).Wait());
  EXPECT_EQ(lost.get().status(), absl::UnavailableError("node 1 has stopped"));
  auto again = JoinAside(Add({.size = 3, .rank = 1}), "b");
  EXPECT_EQ(Joined(Must(Add({.size = 3, .rank = 2}).Join("c", nullptr))), "abc");
  Must(again.get());
  Must(host.get());
}

TEST_F(RendezvousTest, NodesThatNeverJoinAreCounted) {
  world_.timeouts.start = Seconds(60);
  EXPECT_TRUE(FailsWith(Add({.size = 3, .needs_rank = true}).Join("", nullptr),
                        "2 of the 3 nodes did not arrive within 60 s"));
}

TEST_F(RendezvousTest, OneNodeCanFailABarrierAndTheGroupGoesOnToTheNext) {
  JoinAll(3);
  const auto observed = Arrive(0, {.number = 1, .only_observes = true});
  const absl::Status failure = absl::AbortedError("it crashed");
  EXPECT_EQ(Arrive(1, {.number = 1, .failure = "it crashed"}).Wait().status(), failure);
  EXPECT_EQ(observed.Wait().status(), failure);
  EXPECT_EQ(Arrive(2, {.number = 1, .label = "finish"}).Wait().status(), failure);
  const auto gather = [&](uint32_t rank) {
    return Joined(
        Must(Arrive(rank, {.number = 2}, {Buffer::CopyOf(absl::StrCat(rank))}).Wait()).arrays);
  };
  EXPECT_THAT(InParallel(3, gather), Each("012"));
}

TEST_F(RendezvousTest, AnObserverDoesNotCountAsAnArrival) {
  JoinAll(2);
  const auto observed = Arrive(0, {.number = 1, .only_observes = true});
  const auto arrived = Arrive(1, {.number = 1, .label = "finish"});
  world_.AwaitLog("waiting for node 0 to finish");
  EXPECT_FALSE(arrived.is_ready());
  Must(Arrive(0, {.number = 1, .label = "finish"}).Wait());
  Must(observed.Wait());
  Must(arrived.Wait());
}

TEST_F(RendezvousTest, ANodeThatLeavesFailsTheOpenBarrierAndAllLaterOnes) {
  JoinAll(2);
  const auto waiting = Arrive(0, {});
  Must(Leave(1, {.failure = "node 1 has stopped"}).Wait());
  EXPECT_EQ(waiting.Wait().status(), absl::UnavailableError("node 1 has stopped"));
  EXPECT_EQ(Arrive(0, {}).Wait().status(), absl::UnavailableError("node 1 has stopped"));
}

TEST_F(RendezvousTest, AFrozenNodeIsNamed) {
  JoinAll(2);
  nodes_[1].process.frozen = true;
  EXPECT_TRUE(FailsWith(Arrive(0, {}).Wait(), "node 1 has been silent for 30 s"));
}

TEST_F(RendezvousTest, TheHostCanWaitToBeTheLastToLeave) {
  JoinAll(2);
  const auto host = Leave(0, {.waits_for_others = true});
  EXPECT_TRUE(FailsWith(Arrive(1, {.label = "finish"}).Wait(), "node 0 has left", "to finish"));
  world_.Elapse(world_.timeouts.peer);
  EXPECT_FALSE(host.is_ready());
  Must(Leave(1, {}).Wait());
  Must(host.Wait());
}

}  // namespace
}  // namespace parashard
