#include <algorithm>
#include <latch>

#include "common/flat.h"
#include "communicator/collective/algorithms/agreement.h"
#include "communicator/collective/world.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Values = std::vector<int64_t>;

// Low enough for small tensors to take the pipelined paths, in several steps.
constexpr CollectiveTuning kTuning{.eager_bytes = 100, .step_bytes = 128};

PeerSettings SettingsOf(uint32_t rank, uint32_t size) {
  return {rank, size, Endpoint{"rank0", 1}, Endpoint{absl::StrCat("rank", rank), 1}};
}

std::unique_ptr<World> JoinAs(FakeWorld::Process& process, uint32_t rank, uint32_t size) {
  return Must(World::Join(process.runtime, SettingsOf(rank, size), nullptr, kTuning));
}

// Runs `body(world, process)` on each rank. No rank leaves before all have finished.
template <typename Body>
void RunRanks(FakeWorld& network, uint32_t size, Body body) {
  std::latch finished(size);
  InParallel(size, [&](uint32_t rank) {
    FakeWorld::Process& process = network.NewProcess();
    const auto world = JoinAs(process, rank, size);
    body(*world, process);
    finished.arrive_and_wait();
    process.frozen = false;
    return true;
  });
}

Tensor TensorOf(const Values& values) {
  return {DataType::kInt64, {std::ssize(values)}, Buffer::CopyOf<int64_t>(values)};
}

Values ValuesOf(const Tensor& tensor) {
  return {tensor.data.As<int64_t>().begin(), tensor.data.As<int64_t>().end()};
}

// Makes the inputs of one round, and says what should come of them.
struct Model {
  Values Of(uint32_t from, uint32_t to = 0) const {
    Values values(length);
    Random random(from * 100 + to);
    for (int64_t& value : values) value = static_cast<int64_t>(random.Below(1000));
    return values;
  }
  Values Sum(uint32_t to) const {
    Values sum(length);
    for (uint32_t from = 0; from < size; ++from) {
      std::ranges::transform(sum, Of(from, to), sum.begin(), std::plus());
    }
    return sum;
  }
  std::vector<Tensor> ListOf(uint32_t from) const {
    std::vector<Tensor> list(size);
    for (uint32_t to = 0; to < size; ++to) list[to] = TensorOf(Of(from, to));
    return list;
  }

  uint32_t size;
  size_t length;
};

void CheckEveryOperation(Group& group, size_t length) {
  const Model model{static_cast<uint32_t>(group.ranks().size()), length};
  const uint32_t me = group.rank();
  const uint32_t root = length % model.size;
  const uint32_t before = (me + model.size - 1) % model.size;
  std::vector<Tensor> own(6);
  for (Tensor& tensor : own) tensor = TensorOf(model.Of(me));
  const std::vector<Tensor> gathered = model.ListOf(9);
  const std::vector<Tensor> exchanged = model.ListOf(me);
  std::vector<TaskPtr> tasks = {group.Broadcast(own[0], group.ranks()[root]),
                                group.Reduce(own[1], group.ranks()[root]),
                                group.AllReduce(own[2]),
                                group.Scatter(own[3], model.ListOf(me), group.ranks()[root]),
                                group.ReduceScatter(own[4], model.ListOf(me)),
                                group.AllGather(gathered, TensorOf(model.Of(me))),
                                group.AllToAll(exchanged, exchanged),
                                group.Barrier()};
  if (model.size > 1) {
    tasks.push_back(group.Recv(own[5], group.ranks()[before]));
    tasks.push_back(group.Send(TensorOf(model.Of(me)), group.ranks()[(me + 1) % model.size]));
  }
  for (const TaskPtr& task : tasks) EXPECT_EQ(task->Wait(), absl::OkStatus());
  const std::vector<Values> expected = {model.Of(root), me == root ? model.Sum(0) : model.Of(me),
                                        model.Sum(0),   model.Of(root, me),
                                        model.Sum(me),  model.Of(before)};
  for (size_t i = 0; i < own.size(); ++i) EXPECT_EQ(ValuesOf(own[i]), expected[i]) << i;
  for (uint32_t from = 0; from < model.size; ++from) {
    EXPECT_EQ(ValuesOf(gathered[from]), model.Of(from));
    EXPECT_EQ(ValuesOf(exchanged[from]), model.Of(from, me));
  }
}

class AnySize : public testing::TestWithParam<uint32_t> {};

TEST_P(AnySize, EveryOperationAgreesWithAModelOnAFaultyNetwork) {
  const uint32_t size = GetParam();
  FakeWorld network({.drop = 0.03, .repeat = 0.1, .delay = 0.05, .seed = size});
  network.timeouts.peer = Seconds(3000);
  RunRanks(network, size, [&](World& world, FakeWorld::Process&) {
    Group& part = *Must(world.NewGroup(size < 3 ? Values{0} : Values{size - 1, 0, 1}));
    for (const size_t length : {0, 1, 3, 13, 101}) {
      CheckEveryOperation(world.all(), length);
      if (part.rank() >= 0) CheckEveryOperation(part, length);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, AnySize, testing::Range(1U, 6U));

TEST(Group, ARankThatFreezesInMidOperationIsNamedByAll) {
  FakeWorld network;
  RunRanks(network, 4, [&](World& world, FakeWorld::Process& process) {
    const Tensor tensor = TensorOf(Values(100'000, 1));
    const TaskPtr task = world.all().AllReduce(tensor);
    if (world.all().rank() != 2) {
      EXPECT_TRUE(FailsWith(task->Wait(), "all_reduce", "rank 2", "silent"));
      EXPECT_TRUE(FailsWith(world.all().Barrier()->Wait(), "rank 2"));
      return;
    }
    while (std::atomic_ref(tensor.data.As<int64_t>()[0]) == 1) std::this_thread::yield();
    process.frozen = true;
    world.Abort();
  });
}

TEST(Group, ASendFailsIfItsReceiverExitsHalfway) {
  FakeWorld network;
  const auto results = InParallel(2, [&](uint32_t rank) {
    const auto world = JoinAs(network.NewProcess(), rank, 2);
    const Tensor tensor = TensorOf(Values(1'000'000, 1 - rank));
    if (rank == 0) return world->all().Send(tensor, 1)->Wait();
    world->all().Recv(tensor, 0);
    while (std::atomic_ref(tensor.data.As<int64_t>()[0]) == 0) std::this_thread::yield();
    return absl::OkStatus();
  });
  EXPECT_TRUE(FailsWith(results[0], "rank 1 has exited"));
}

TEST(Group, RanksThatWaitForEachOtherAreNoDeadlockWhileOneCanStillAct) {
  FakeWorld network;
  RunRanks(network, 3, [&](World& world, FakeWorld::Process&) {
    Group& all = world.all();
    const Tensor tensor = TensorOf({1});
    if (all.rank() == 0) {
      Must(all.Recv(tensor, 1)->Wait());
    } else if (all.rank() == 1) {
      // One thread waits for rank 0, and the one that rank 0 needs waits for rank 2.
      auto other =
          std::async(std::launch::async, [&] { return all.Recv(TensorOf({1}), 0)->Wait(); });
      Must(all.Recv(tensor, 2)->Wait());
      Must(all.Send(tensor, 0)->Wait());
      return Must(other.get());
    } else {
      network.AwaitLog("waiting for rank 2 in recv");
      network.Elapse(4 * network.timeouts.peer);
      return Must(all.Send(TensorOf({7}), 1)->Wait());
    }
    EXPECT_EQ(ValuesOf(tensor), Values{7});
    Must(all.Send(tensor, 1)->Wait());
  });
}

TEST(MalformedMessage, FromARankThatDoesNotExistIsRefused) {
  FakeWorld network;
  const auto world = JoinAs(network.NewProcess(), 0, 1);
  Channel channel(network.NewProcess().runtime, "rank 0", {"rank0", 1}, {.is_ordered = true});
  proto::RankMessageT message{.sender = 1};
  message.content.Set(proto::GoodbyeT{});
  EXPECT_TRUE(FailsWith(channel.CallAndWait(proto::Service::Collectives, Message{Pack(message)}),
                        "there is no rank 1"));
  Must(world->all().Barrier()->Wait());
}

// Rank 0's result for a barrier, in which rank 1 sends the intent that `prepare(mailboxes)`
// returns.
template <typename Prepare>
absl::Status AgreeOnBarrier(FakeWorld& network, Prepare prepare) {
  const auto mailboxes_by_rank = InParallel(2, [&](uint32_t rank) {
    auto mailboxes = std::make_unique<Mailboxes>(network.NewProcess().runtime);
    Must(mailboxes->Join(SettingsOf(rank, 2), nullptr));
    return mailboxes;
  });
  const std::vector<uint32_t> members = {0, 1};
  auto agreement = std::async(std::launch::async, [&] {
    return Agree(Participants{*mailboxes_by_rank[0], kTuning, OperationId(), members, 0},
                 Operation(), "barrier");
  });
  const proto::IntentT intent = prepare(*mailboxes_by_rank[1]);
  mailboxes_by_rank[1]->Send(StreamId(), 0, {Pack(intent), Buffer()}, /*ack_on_take=*/false);
  return Must(agreement.get()).status;
}

TEST(MalformedMessage, WithTheWrongNumberOfShapesFailsTheOperation) {
  FakeWorld network;
  const auto with_shapes = [](Mailboxes&) {
    return proto::IntentT{.name = "barrier", .sends = {"int64[1]", "int64[1]", "int64[1]"}};
  };
  EXPECT_TRUE(FailsWith(AgreeOnBarrier(network, with_shapes), "wrong number of shapes"));
}

TEST(MalformedMessage, ThatBlamesARankThatDoesNotExistIsNotFollowed) {
  for (const proto::StallT& stall : {proto::StallT{.members = {0, 1}, .awaited = 2},
                                     proto::StallT{.members = {0, 2}, .awaited = 0}}) {
    FakeWorld network;
    Must(AgreeOnBarrier(network, [&](Mailboxes& mailboxes) {
      mailboxes.waits()->Started(StreamId());
      mailboxes.waits()->SetStall(StreamId(), stall);
      network.AwaitLog("waiting for rank 1 in barrier");
      return proto::IntentT{.name = "barrier"};
    }));
  }
}

}  // namespace
}  // namespace parashard
