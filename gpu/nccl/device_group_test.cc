#include "gpu/nccl/device_group.h"

#include <barrier>
#include <chrono>
#include <thread>

#include "tests/support/fake_world.h"
#include "tests/support/gpu/fake_links.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Checks = DeviceGroup::Checks;
using Values = std::vector<int64_t>;

template <typename Condition>
void AwaitThat(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

// What one rank's thread has.
struct Rank {
  Tensor Of(const Values& values) const {
    return {DataType::kInt64, {std::ssize(values)}, device.Upload(values).buffer()};
  }
  Values In(const Tensor& tensor) const {
    return Must(device.Download(DeviceArray<int64_t>(tensor.data)));
  }
  absl::Status AddOne() const { return group->AllReduce(Of({1}))->Wait(); }
  FakeLinks::Counts counts() const { return links.counts(number); }
  void Barrier() const { everyone.arrive_and_wait(); }

  const int number;
  FakeWorld::Process& process;
  FakeLinks& links;
  std::barrier<>& everyone;
  const Device device;
  std::unique_ptr<World> world;
  std::unique_ptr<DeviceGroup> group;
};

// No rank leaves, unless `body` makes it, before all have finished.
template <typename Body>
void RunRanks(uint32_t size, Checks checks, Body body) {
  FakeWorld network;
  FakeLinks links;
  std::vector<Device> devices;
  devices.reserve(size);
  while (devices.size() < size) devices.push_back(links.NewDevice());
  std::barrier everyone(size);
  InParallel(size, [&](uint32_t number) {
    Rank rank{static_cast<int>(number), network.NewProcess(), links, everyone, devices[number]};
    const PeerSettings settings{number, size, Endpoint{"rank0", 1},
                                Endpoint{absl::StrCat("rank", number), 1}};
    rank.world = Must(World::Join(rank.process.runtime, settings));
    rank.group = std::make_unique<DeviceGroup>(*rank.world, rank.world->all(), rank.device, checks);
    body(rank);
    rank.Barrier();
    rank.process.frozen = false;
    links.SetStalled(rank.number, false);
    return true;
  });
}

// What one rank has for another.
Values Part(size_t length, int from, int to = 0) {
  Values values(length);
  for (size_t i = 0; i < length; ++i) values[i] = 1000 * (from + 1) + 100 * to + i;
  return values;
}

Values Sum(size_t length, int size, int to = 0) {
  Values sum(length);
  for (int from = 0; from < size; ++from) {
    std::ranges::transform(sum, Part(length, from, to), sum.begin(), std::plus());
  }
  return sum;
}

void CheckEveryOperation(const Rank& rank, Group& group, size_t length) {
  const int size = std::ssize(group.ranks());
  const int me = group.rank();
  const int root = length % size;
  const int before = (me + size - 1) % size;
  const auto own = [&] { return rank.Of(Part(length, me)); };
  const auto list = [&] {
    std::vector<Tensor> tensors(size);
    for (int to = 0; to < size; ++to) tensors[to] = rank.Of(Part(length, me, to));
    return tensors;
  };
  const std::vector<Tensor> results = {own(), own(), own(), own(), own(), own(), own()};
  const std::vector<Tensor> gathered = list();
  const std::vector<Tensor> exchanged = list();
  std::vector<TaskPtr> tasks = {group.Broadcast(results[0], group.ranks()[root]),
                                group.Reduce(results[1], group.ranks()[root]),
                                group.AllReduce(results[2]),
                                group.AllReduce(results[3], ReduceOp::kMax),
                                group.Barrier(),
                                group.Scatter(results[4], list(), group.ranks()[root]),
                                group.ReduceScatter(results[5], list()),
                                group.AllGather(gathered, own()),
                                group.AllToAll(exchanged, exchanged)};
  if (size > 1) {
    tasks.push_back(group.Recv(results[6], group.ranks()[before]));
    tasks.push_back(group.Send(own(), group.ranks()[(me + 1) % size]));
  }
  for (const TaskPtr& task : tasks) EXPECT_EQ(task->Wait(), absl::OkStatus());
  const std::vector<Values> expected = {
      Part(length, root),     me == root ? Sum(length, size) : Part(length, me),
      Sum(length, size),      Part(length, size - 1),
      Part(length, root, me), Sum(length, size, me),
      Part(length, before)};
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(rank.In(results[i]), expected[i]) << i;
  for (int from = 0; from < size; ++from) {
    EXPECT_EQ(rank.In(gathered[from]), Part(length, from));
    EXPECT_EQ(rank.In(exchanged[from]), Part(length, from, me));
  }
}

class AnyChecks : public testing::TestWithParam<Checks> {};

TEST_P(AnyChecks, EveryOperationAgreesWithAModel) {
  for (const uint32_t size : {1, 2, 4}) {
    RunRanks(size, GetParam(), [&](Rank& rank) {
      Group& host_part = *Must(rank.world->NewGroup(size < 4 ? Values{size - 1} : Values{3, 1, 2}));
      DeviceGroup part(*rank.world, host_part, rank.device, GetParam());
      for (const size_t length : {0, 1, 3, 14}) {
        CheckEveryOperation(rank, *rank.group, length);
        if (part.rank() >= 0) CheckEveryOperation(rank, part, length);
      }
    });
  }
}

TEST_P(AnyChecks, AllToAllTakesUnevenAndEmptyTensors) {
  RunRanks(3, GetParam(), [](Rank& rank) {
    for (int round = 0; round < 6; ++round) {
      // In the first round, rank 0 neither sends nor gets anything.
      const auto length = [&](int from, int to) {
        return (from * to * (from + 2) + round * to) % 5;
      };
      std::vector<Tensor> inputs(3);
      std::vector<Tensor> outputs(3);
      for (int other = 0; other < 3; ++other) {
        inputs[other] = rank.Of(Part(length(rank.number, other), rank.number, other));
        outputs[other] = rank.Of(Values(length(other, rank.number)));
      }
      EXPECT_EQ(rank.group->AllToAll(outputs, inputs)->Wait(), absl::OkStatus());
      for (int from = 0; from < 3; ++from) {
        EXPECT_EQ(rank.In(outputs[from]), Part(length(from, rank.number), from, rank.number));
      }
    }
  });
}

TEST_P(AnyChecks, AnInputThatIsOverwrittenIsCopiedAfterEarlierOperationsHaveWrittenIt) {
  RunRanks(2, GetParam(), [](Rank& rank) {
    rank.links.SetStalled(rank.number, true);
    const std::vector<Tensor> list = {rank.Of({1}), rank.Of({10 + rank.number})};
    rank.group->AllReduce(list[1]);
    const TaskPtr last = rank.group->AllToAll(list, list);
    rank.links.SetStalled(rank.number, false);
    EXPECT_EQ(last->Wait(), absl::OkStatus());
    EXPECT_EQ(rank.In(list[0]), Values{rank.number == 0 ? 1 : 21});
  });
}

// What `rank` has for each of `size` ranks: slices of one array, or else the same in reverse.
std::vector<Tensor> Slices(const Rank& rank, int size, int64_t length, bool is_contiguous) {
  const DeviceArray<int64_t> whole = rank.device.Allocate<int64_t>(size * length);
  std::vector<Tensor> list;
  for (int to = 0; to < size; ++to) {
    const auto slice = whole.Slice((is_contiguous ? to : size - 1 - to) * length, length);
    rank.device.Upload<int64_t>(Part(length, rank.number, to), slice);
    list.push_back({DataType::kInt64, {length}, slice.buffer()});
  }
  return list;
}

TEST_P(AnyChecks, AllGatherAndReduceScatterAreOneCallOfNcclsAndCopyOnlyListsWithGaps) {
  using enum Transfer::Kind;
  RunRanks(3, GetParam(), [](Rank& rank) {
    const bool is_contiguous = rank.number != 1;
    const std::vector<Tensor> list = Slices(rank, 3, 5, is_contiguous);
    const Tensor sum = rank.Of(Values(5));
    EXPECT_EQ(rank.group->ReduceScatter(sum, list)->Wait(), absl::OkStatus());
    EXPECT_EQ(rank.group->AllGather(list, sum)->Wait(), absl::OkStatus());
    for (int from = 0; from < 3; ++from) EXPECT_EQ(rank.In(list[from]), Sum(5, 3, from));
    std::map<Transfer::Kind, int> expected = {{kAllGather, 1}, {kReduceScatter, 1}};
    if (!is_contiguous) expected[kCopy] = 6;
    EXPECT_EQ(rank.counts().transfers, expected);
  });
}

TEST_P(AnyChecks, TheTensorOfAllGatherAndReduceScatterMayBeAnyEntryOfTheList) {
  RunRanks(3, GetParam(), [](Rank& rank) {
    for (const bool is_contiguous : {true, false}) {
      for (const int shift : {0, 1}) {
        const std::vector<Tensor> list = Slices(rank, 3, 5, is_contiguous);
        const Tensor& entry = list[(rank.number + shift) % 3];
        rank.group->ReduceScatter(entry, list);
        EXPECT_EQ(rank.group->AllGather(list, entry)->Wait(), absl::OkStatus());
        for (int from = 0; from < 3; ++from) EXPECT_EQ(rank.In(list[from]), Sum(5, 3, from));
        // The first round is NCCL's own way to work in place.
        EXPECT_EQ(rank.counts().transfers.contains(Transfer::Kind::kCopy),
                  !is_contiguous || shift != 0);
      }
    }
  });
}

TEST_P(AnyChecks, ADeviceThatCannotStageAListFailsAllRanks) {
  RunRanks(2, GetParam(), [](Rank& rank) {
    const std::vector<Tensor> list = Slices(rank, 2, 5, /*is_contiguous=*/false);
    if (rank.number == 1) rank.device.Check(kOutOfMemory);
    EXPECT_TRUE(FailsWith(rank.group->AllGather(list, list[0])->Wait(), "rank 1", "out of memory"));
  });
}

TEST_P(AnyChecks, SendsRunBesideTheCollectives) {
  RunRanks(2, GetParam(), [](Rank& rank) {
    const Tensor message = rank.Of({rank.number});
    if (rank.number == 0) {
      const TaskPtr sum = rank.group->AllReduce(rank.Of({1}));
      EXPECT_EQ(rank.group->Recv(message, 1)->Wait(), absl::OkStatus());
      EXPECT_EQ(sum->Wait(), absl::OkStatus());
    } else {
      EXPECT_EQ(rank.group->Send(message, 0)->Wait(), absl::OkStatus());
      EXPECT_EQ(rank.AddOne(), absl::OkStatus());
    }
    EXPECT_EQ(rank.In(message), Values{1});
  });
}

enum class Loss { kFreezes, kExits, kAborts, kEndsItsGroup };

TEST_P(AnyChecks, ALostRankIsNamedAndTheLinksAreAborted) {
  for (const bool is_connected : {false, true}) {
    for (const Loss loss : {Loss::kFreezes, Loss::kExits, Loss::kAborts, Loss::kEndsItsGroup}) {
      RunRanks(3, GetParam(), [&](Rank& rank) {
        if (is_connected) Must(rank.AddOne());
        rank.Barrier();
        // Rank 0 stalls, so that rank 2 can end its link.
        if (rank.number == 0) rank.links.SetStalled(0, true);
        rank.Barrier();
        const TaskPtr task = rank.group->AllReduce(rank.Of({1}));
        const TaskPtr next = rank.group->AllReduce(rank.Of({1}));
        AwaitThat(
            [&] { return rank.counts().opened > 0 && rank.counts().batches == 2 * is_connected; });
        rank.Barrier();
        if (rank.number == 2) {
          rank.process.frozen = loss == Loss::kFreezes;
          if (loss == Loss::kAborts) rank.world->Abort();
          if (loss == Loss::kExits || loss == Loss::kEndsItsGroup) rank.group.reset();
          if (loss == Loss::kExits) rank.world.reset();
          EXPECT_TRUE(loss == Loss::kFreezes || !task->Wait().ok());
          rank.Barrier();
          return;
        }
        EXPECT_TRUE(FailsWith(task->Wait(), "all_reduce", "rank 2"));
        EXPECT_TRUE(absl::IsUnavailable(task->Wait())) << task->Wait();
        EXPECT_TRUE(FailsWith(next->Wait(), "rank 2"));
        EXPECT_TRUE(FailsWith(rank.AddOne(), "rank 2"));
        rank.Barrier();  // Once rank 0 moves, the sum may be completed for one that has not yet
                         // heard.
        rank.links.SetStalled(rank.number, false);
        AwaitThat([&] { return rank.counts().aborted == 1; });
      });
    }
  }
}

TEST_P(AnyChecks, ARankThatHasLeftIsNamedInTheNextOperation) {
  RunRanks(2, GetParam(), [](Rank& rank) {
    Must(rank.AddOne());
    if (rank.number == 0) {
      EXPECT_TRUE(FailsWith(rank.AddOne(), "rank 1 has"));
      return;
    }
    rank.group.reset();
    EXPECT_EQ(rank.counts().closed, 1);
    rank.world.reset();
  });
}

TEST_P(AnyChecks, ARankMayExitWhileOthersFinishAnOperationThatItHasCompleted) {
  RunRanks(3, GetParam(), [](Rank& rank) {
    Must(rank.AddOne());
    rank.Barrier();
    if (rank.number == 1) rank.links.SetStalled(1, true);
    // Only ranks 0 and 1 have anything for each other.
    std::vector<Tensor> list(3, rank.Of({}));
    if (rank.number < 2) list[1 - rank.number] = rank.Of({rank.number});
    const TaskPtr task = rank.group->AllToAll(list, list);
    if (rank.number == 2) {
      Must(task->Wait());
      rank.group.reset();
      rank.world.reset();
    }
    rank.Barrier();
    if (rank.number == 2) return;
    // Time enough for the queue to look at the others again.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    rank.links.SetStalled(rank.number, false);
    EXPECT_EQ(task->Wait(), absl::OkStatus());
  });
}

TEST_P(AnyChecks, OneRanksFailureReachesAll) {
  for (const bool is_connected : {false, true}) {
    for (const int failing : {0, 2}) {
      for (const bool is_of_link : {false, true}) {
        RunRanks(3, GetParam(), [&](Rank& rank) {
          if (is_connected) Must(rank.AddOne());
          if (rank.number == failing && is_of_link) rank.links.Fail(failing, "it is on fire");
          if (rank.number == failing && !is_of_link) rank.device.Check("it is on fire");
          EXPECT_TRUE(FailsWith(rank.AddOne(), absl::StrCat("all_reduce: rank ", failing, ": "),
                                "the processor: it is on fire"));
        });
      }
    }
  }
}

TEST_P(AnyChecks, ALinkThatFailsBecauseARankHasDiedNamesThatRank) {
  RunRanks(2, GetParam(), [](Rank& rank) {
    Must(rank.AddOne());
    rank.Barrier();
    if (rank.number == 1) rank.links.SetStalled(1, true);
    const TaskPtr task = rank.group->AllReduce(rank.Of({1}));
    AwaitThat([&] { return rank.counts().batches == 2; });
    if (rank.number == 1) rank.process.frozen = true;
    rank.Barrier();
    if (rank.number == 1) return;
    rank.links.Fail(0, "a remote process has exited");
    EXPECT_TRUE(FailsWith(task->Wait(), "rank 1", "silent"));
  });
}

INSTANTIATE_TEST_SUITE_P(DeviceGroup, AnyChecks, testing::Values(Checks::kEach, Checks::kNone));

TEST(DeviceGroup, RanksThatDisagreeAllHearWhatWasCalledAndCanGoOn) {
  RunRanks(2, Checks::kEach, [](Rank& rank) {
    Group& group = *rank.group;
    const bool is_odd = rank.number == 1;
    const Tensor two = rank.Of({1, 2});
    const Tensor odd_length = is_odd ? rank.Of({1}) : two;
    const Tensor odd_type = is_odd ? Tensor{DataType::kFloat64, two.shape, two.data} : two;
    const std::string first =
        "rank 0 calls all_reduce of int64[2] with SUM on a GPU, but rank 1 calls ";
    // Before the link is open, and after.
    for (int round = 0; round < 2; ++round) {
      EXPECT_TRUE(FailsWith((is_odd ? group.Broadcast(two, 1) : group.AllReduce(two))->Wait(),
                            first + "broadcast of int64[2] from rank 1 on a GPU"));
      EXPECT_TRUE(FailsWith(group.AllReduce(odd_length)->Wait(), first + "all_reduce of int64[1]"));
      EXPECT_TRUE(FailsWith(group.AllReduce(odd_type)->Wait(), first + "all_reduce of float64[2]"));
      EXPECT_EQ((is_odd ? rank.world->all() : group).AllReduce(two)->Wait().message(),
                "the ranks disagree: " + first + "all_reduce of int64[2] with SUM");
      EXPECT_TRUE(FailsWith(group.AllToAll({rank.Of({0, 0}), two}, {odd_length, two})->Wait(),
                            "rank 1 sends int64[1] to rank 0, which expects int64[2]"));
      EXPECT_TRUE(FailsWith((is_odd ? group.Recv(odd_length, 0) : group.Send(two, 1))->Wait(),
                            "send of int64[2] on a GPU", "recv of int64[1] on a GPU"));
      EXPECT_TRUE(FailsWith(group.Broadcast(two, is_odd ? 7 : 0)->Wait(), "rank 7 is not in"));
      EXPECT_EQ(rank.In(two), (Values{1, 2}));
      CheckEveryOperation(rank, group, 3);
    }
  });
}

TEST(DeviceGroup, ItsOperationsTakeTurnsWithThoseOfTheHostAndOfAnotherDeviceGroup) {
  RunRanks(3, Checks::kEach, [](Rank& rank) {
    DeviceGroup other(*rank.world, rank.world->all(), rank.device, Checks::kNone);
    const std::vector<Group*> groups = {rank.group.get(), &rank.world->all(), &other};
    std::vector<Tensor> tensors;
    std::vector<TaskPtr> tasks;
    for (int i = 0; i < 30; ++i) {
      tensors.push_back(rank.Of(Part(i, rank.number)));
      tasks.push_back(groups[i % 3]->AllReduce(tensors[i]));
    }
    for (int i = 0; i < 30; ++i) {
      EXPECT_EQ(tasks[i]->Wait(), absl::OkStatus());
      EXPECT_EQ(rank.In(tensors[i]), Sum(i, 3));
    }
  });
}

TEST(DeviceGroup, RanksThatWaitForEachOtherGetAnError) {
  RunRanks(2, Checks::kEach, [](Rank& rank) {
    Must(rank.AddOne());
    const absl::Status status =
        rank.number == 0 ? rank.AddOne() : rank.group->Recv(rank.Of({1}), 0)->Wait();
    EXPECT_TRUE(FailsWith(status, "wait for each other", "in all_reduce", "in recv"));
  });
}

TEST(DeviceGroup, AnInterruptedWaitLeavesTheOperationStarted) {
  RunRanks(2, Checks::kEach, [](Rank& rank) {
    const Tensor tensor = rank.Of({1});
    TaskPtr task;
    if (rank.number == 0) {
      task = rank.group->AllReduce(tensor);
      EXPECT_TRUE(FailsWith(task->Wait([] { return absl::CancelledError("Ctrl-C"); }), "Ctrl-C"));
      EXPECT_FALSE(task->IsCompleted());
    }
    rank.Barrier();
    if (rank.number == 1) task = rank.group->AllReduce(tensor);
    EXPECT_EQ(task->Wait(), absl::OkStatus());
    EXPECT_EQ(rank.In(tensor), Values{2});
  });
}

TEST(DeviceGroup, ALinkThatWillNotEndHoldsItsMemoryButNotTheGroup) {
  RunRanks(1, Checks::kEach, [](Rank& rank) {
    Must(rank.AddOne());
    rank.links.SetStalled(0, true);
    auto value = std::make_shared<int64_t>(1);
    const std::weak_ptr<int64_t> memory = value;
    rank.group->AllReduce({DataType::kInt64, {1}, {value, value.get(), sizeof(int64_t)}});
    value.reset();
    AwaitThat([&] { return rank.counts().batches == 2; });
    rank.group.reset();
    rank.world.reset();
    EXPECT_FALSE(memory.expired());
    rank.links.SetStalled(0, false);
    AwaitThat([&] { return memory.expired(); });
  });
}

TEST(DeviceGroup, WithNoChecksOnlyConnectingUsesTheHost) {
  RunRanks(2, Checks::kNone, [](Rank& rank) {
    Must(rank.AddOne());
    // The host would take this for rank 1's part in the next all_reduce.
    TaskPtr barrier = rank.number == 1 ? rank.world->all().Barrier() : nullptr;
    EXPECT_EQ(rank.AddOne(), absl::OkStatus());
    if (rank.number == 0) barrier = rank.world->all().Barrier();
    EXPECT_EQ(barrier->Wait(), absl::OkStatus());
  });
}

TEST(DeviceGroup, WithNoChecksAMistakeFailsAllRanks) {
  for (const bool is_connected : {false, true}) {
    RunRanks(2, Checks::kNone, [&](Rank& rank) {
      if (is_connected) Must(rank.AddOne());
      const TaskPtr task = rank.group->Broadcast(rank.Of({1}), rank.number == 1 ? 7 : 0);
      EXPECT_TRUE(FailsWith(task->Wait(), "rank 7 is not in"));
    });
  }
}

TEST(FakeLinks, TheyReportWhatNcclWouldHangOn) {
  RunRanks(2, Checks::kNone, [](Rank& rank) {
    EXPECT_TRUE(
        FailsWith(rank.group->AllReduce(rank.Of(Values(1 + rank.number)))->Wait(), "misuse"));
  });
  RunRanks(2, Checks::kNone, [](Rank& rank) {
    const std::vector<Tensor> nothing(2, rank.Of({}));
    std::vector<Tensor> inputs = nothing;
    inputs[1 - rank.number] = rank.Of({1});
    EXPECT_TRUE(FailsWith(rank.group->AllToAll(nothing, inputs)->Wait(), "misuse"));
  });
}

}  // namespace
}  // namespace parashard
