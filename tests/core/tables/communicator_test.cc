// Sync and async steps against servers in one process.

#include "communicator/communicator.h"

#include <cmath>
#include <future>
#include <numeric>
#include <set>

#include "communicator/client/servers.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

// Trainer r adds 1 to key r at each step, so a pull shows how many steps of each it holds.
const TableSpec kSteps{"steps", 1, {.lr = 1}};
constexpr Faults kFaultyNetwork{.drop = 0.1, .repeat = 0.1, .delay = 0.2};

struct Stepper {
  Stepper(FakeCluster& cluster, uint32_t rank, uint32_t count, CommunicatorOptions options,
          bool sync = false)
      : rank(rank), client(cluster.NewClient()) {
    Must(client->tables.CreateTable(kSteps));
    options.group = {.id = 1, .rank = rank, .trainer_count = count, .sync = sync};
    parameters = Must(Communicator::Start(client->tables, {kSteps}, options));
    BatchKeys all(1);
    for (Key key = 0; key < count; ++key) all[0].push_back(key);
    keys = std::make_shared<BatchKeys>(all);
  }

  absl::Status Update(float amount = 1) const {
    BatchRows gradients = {std::vector<float>((*keys)[0].size())};
    gradients[0][rank] = -amount;
    return parameters->Update({keys, gradients}, nullptr);
  }

  // Pulls one step ahead, as training does. Gives what each step saw.
  absl::StatusOr<std::vector<std::vector<float>>> Run(int steps) const {
    std::vector<std::vector<float>> seen;
    if (steps > 0) PS_RETURN_IF_ERROR(parameters->Request(keys, 0));
    for (int step = 0; step < steps; ++step) {
      if (step + 1 < steps) PS_RETURN_IF_ERROR(parameters->Request(keys, step + 1));
      PS_ASSIGN_OR_RETURN(const BatchRows rows, parameters->Take(nullptr));
      seen.push_back(rows[0]);
      PS_RETURN_IF_ERROR(Update());
    }
    PS_RETURN_IF_ERROR(parameters->Finish());
    return seen;
  }

  std::vector<float> Totals() const {
    std::vector<float> totals((*keys)[0].size());
    Must(client->tables.Pull(TableKeys(kSteps, (*keys)[0]), OnMissing::kZeros, totals));
    return totals;
  }

  uint32_t rank;
  std::unique_ptr<FakeCluster::Client> client;
  std::unique_ptr<Communicator> parameters;
  std::shared_ptr<const BatchKeys> keys;
};

TEST(NumberedSteps, AStepThatOnlySomeServersGotIsAppliedOnceOnAll) {
  FakeCluster cluster(2, kFaultyNetwork);
  std::vector<Key> keys(200);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<float> gradients(keys.size(), -1);
  const TableGradients batch{TableKeys(kSteps, keys), gradients};
  const auto step = [&](TableClient& client, uint64_t group) {
    return Must(client.StartPush({&batch, 1}, {.group = group, .steps = 1}))->Wait();
  };
  const auto old = cluster.NewClient();
  Must(old->tables.CreateTable(kSteps));
  Must(old->tables.BeginSteps({.id = 1, .sync = true, .first_step = 40}));
  Must(step(old->tables, 1));
  // Server 1 no longer takes this group's steps, so only server 0 gets the next.
  const Future<absl::Status> ended;
  old->tables.servers()[1].Change(TableRequest(proto::EndStepsT{.group = 1}), {},
                                  [ended](const auto& reply) { ended.Set(reply.status()); });
  Must(ended.Wait());
  ASSERT_FALSE(step(old->tables, 1).ok());

  const auto next = cluster.NewClient();
  const auto totals = [&] {
    std::vector<float> values(keys.size());
    Must(next->tables.Pull(batch.keys, OnMissing::kZeros, values));
    return std::set(values.begin(), values.end());
  };
  ASSERT_THAT(totals(), testing::ElementsAre(1, 2));
  EXPECT_EQ(Must(next->tables.FenceSteps(1)), 41);
  EXPECT_TRUE(FailsWith(step(old->tables, 1), "server"));
  EXPECT_TRUE(
      FailsWith(old->tables.BeginSteps({.id = 3, .sync = true, .first_step = 42}), "taken over"));
  EXPECT_TRUE(FailsWith(old->tables.FenceSteps(1).status(), "taken over"));
  Must(next->tables.BeginSteps({.id = 2, .sync = true, .first_step = 41, .generation = 1}));
  Must(step(next->tables, 2));
  EXPECT_THAT(totals(), testing::ElementsAre(2));
  Must(step(next->tables, 2));
  EXPECT_THAT(totals(), testing::ElementsAre(3));
}

TEST(Async, APullSeesTheClientsEarlierPushesThoughTheyAreLostOrDelayed) {
  FakeCluster cluster(2, kFaultyNetwork);
  const auto client = cluster.NewClient();
  Must(client->tables.CreateTable(kSteps));
  const std::vector<Key> keys = {0, 1, 2, 3, 4, 5, 6, 7};
  const std::vector<float> gradients(keys.size(), -1);
  const TableGradients batch{TableKeys(kSteps, keys), gradients};
  for (int pushes = 1; pushes <= 100; ++pushes) {
    Must(client->tables.StartPush({&batch, 1}, {}));
    std::vector<float> seen(keys.size());
    Must(client->tables.Pull(batch.keys, OnMissing::kZeros, seen));
    ASSERT_THAT(seen, testing::Each(pushes));
  }
}

TEST(Sync, EachStepSeesExactlyTheStepsBeforeItWithTrainersOf0And1And100Batches) {
  FakeCluster cluster(3, kFaultyNetwork);
  const std::vector<int> steps = {0, 100, 1, 30};
  const auto seen = InParallel(
      4, [&](uint32_t rank) { return Must(Stepper(cluster, rank, 4, {}, true).Run(steps[rank])); });
  for (size_t rank = 0; rank < 4; ++rank) {
    ASSERT_EQ(std::ssize(seen[rank]), steps[rank]);
    for (int step = 0; step < steps[rank]; ++step) {
      for (size_t other = 0; other < 4; ++other)
        ASSERT_EQ(seen[rank][step][other], std::min(step, steps[other]));
    }
  }
}

TEST(Sync, AWaitIsLoggedAndAFrozenTrainerEndsIt) {
  FakeCluster cluster(2);
  const Stepper fast(cluster, 0, 2, {}, true);
  const Stepper slow(cluster, 1, 2, {}, true);
  auto run = std::async([&] { return fast.Run(5); });
  cluster.world.AwaitLog("waiting for trainer 1 to finish step 1");
  slow.client->process.frozen = true;
  EXPECT_TRUE(FailsWith(run.get(), "trainer 1 has been silent"));
  slow.client->process.frozen = false;
}

TEST(Sync, ATrainerThatDisconnectsEarlyIsNamed) {
  FakeCluster cluster(2);
  const Stepper stays(cluster, 0, 2, {}, true);
  {
    const Stepper leaves(cluster, 1, 2, {}, true);
  }
  EXPECT_TRUE(FailsWith(stays.Run(5), "trainer 1 disconnected"));
}

TEST(Async, MaxStalenessBoundsHowFarAheadATrainerGets) {
  for (const int staleness : {0, 3}) {
    FakeCluster cluster(2, kFaultyNetwork);
    const std::vector<int> steps = {40, 0, 25};
    const auto seen = InParallel(3, [&](uint32_t rank) {
      return Must(Stepper(cluster, rank, 3, {.max_staleness = staleness}).Run(steps[rank]));
    });
    for (int step = 0; step < steps[0]; ++step) {
      for (const size_t other : {0, 2})
        ASSERT_GE(seen[0][step][other], std::min(step - staleness, steps[other]));
    }
  }
}

TEST(Async, AggregatedStepsAreSeenWholeAndAreNotStaleDuringTheWarmUp) {
  FakeCluster cluster(1, kFaultyNetwork);
  const auto seen = InParallel(3, [&](uint32_t rank) {
    return Must(Stepper(cluster, rank, 3, {.max_staleness = 2, .warm_up_steps = 10}, true).Run(40));
  });
  for (int step = 0; step < 40; ++step) {
    const std::vector<float>& totals = seen[0][step];
    EXPECT_EQ(totals, std::vector<float>(3, totals[0]));
    EXPECT_GE(totals[0], step < 10 ? step : step - 2);
  }
}

TEST(Async, APushThatWaitsForTheNextPullIsSentEvenIfNoneFollows) {
  FakeCluster cluster(2, kFaultyNetwork);
  for (const uint64_t staleness : {0, 1}) {
    const CommunicatorOptions options{.max_staleness = staleness, .joins_push_and_pull = true};
    const auto seen = Must(Stepper(cluster, 0, 1, options, true).Run(20));
    EXPECT_GE(seen[19][0], 20 * staleness + 19 - staleness);
  }
  EXPECT_EQ(Pulled(cluster.NewClient()->tables, kSteps, KeyRange(0, 1))[0], 40);
}

TEST(Async, AFastTrainerRunsAheadUpToMaxStalenessAndNoFurther) {
  FakeCluster cluster(1);
  const Stepper fast(cluster, 0, 2, {.max_staleness = 3});
  const Stepper idle(cluster, 1, 2, {.max_staleness = 3});
  auto run = std::async([&] { return fast.Run(10); });
  cluster.world.AwaitLog("waiting for trainer 1 to finish step 1");
  while (idle.Totals()[0] < 4) cluster.world.Elapse(Seconds(0.1));
  cluster.world.Elapse(Seconds(5));
  EXPECT_EQ(idle.Totals()[0], 4);
  Must(idle.Run(0));
  Must(run.get());
  EXPECT_EQ(idle.Totals()[0], 10);
}

TEST(Async, NothingIsLostWhenTrainersDoNotWaitForEachOther) {
  FakeCluster cluster(2, kFaultyNetwork);
  const auto ran = InParallel(
      3, [&](uint32_t rank) { return Stepper(cluster, rank, 3, {}).Run(40 * rank).status(); });
  EXPECT_THAT(ran, testing::Each(absl::OkStatus()));
  EXPECT_THAT(Stepper(cluster, 0, 3, {}).Totals(), testing::ElementsAre(0, 40, 80));
}

// Adagrad tells a merged push from separate ones: its state is the sum of the pushes' squares.
TEST(Async, UpdatesThatWaitAreMergedAndAFullQueuePushesBack) {
  FakeCluster cluster(1);
  cluster.world.timeouts.peer = Seconds(1e9);
  const TableSpec spec{"adagrad", 1, {.kind = OptimizerKind::kAdagrad, .lr = 1, .eps = 1e-10}};
  const auto client = cluster.NewClient();
  Must(client->tables.CreateTable(spec));
  const auto parameters =
      Must(Communicator::Start(client->tables, {spec}, {.queue_steps = 4, .pushes_in_flight = 1}));
  const auto keys = std::make_shared<BatchKeys>(BatchKeys{{7}});
  constexpr int kUpdates = 12;
  for (int i = 0; i < kUpdates; ++i) Must(parameters->Request(keys, i));
  cluster.world.Elapse(Seconds(30));  // The pulls run ahead, with no Take to ask for them.

  cluster.processes[0]->frozen = true;
  std::atomic<int> accepted = 0;
  auto run = std::async([&] {
    for (; accepted < kUpdates; ++accepted) {
      Must(parameters->Take(nullptr));
      Must(parameters->Update({keys, {{-1}}}, nullptr));
    }
    Must(parameters->Finish());
  });
  while (accepted < 5) cluster.world.Elapse(Seconds(0.1));
  cluster.world.Elapse(Seconds(10));
  EXPECT_LE(accepted, 8);  // One push of up to four updates in flight, and four that wait.
  cluster.processes[0]->frozen = false;
  run.get();

  std::vector<float> weight(1);
  Must(client->tables.Pull(TableKeys(spec, (*keys)[0]), OnMissing::kZeros, weight));
  double unmerged = 0;
  for (int i = 1; i <= kUpdates; ++i) unmerged += 1 / std::sqrt(i);
  EXPECT_LT(weight[0], unmerged - 0.5);
}

TEST(Async, TablesWithTheSameKeysAndThoseWithOthersOrAPlanEachGetTheirOwnRows) {
  FakeCluster cluster(2);
  const auto client = cluster.NewClient();
  std::vector<TableSpec> specs;
  for (const char* name : {"a", "b", "c", "d"})
    Must(client->tables.CreateTable(specs.emplace_back(name, 1, kSteps.optimizer)));
  const auto parameters = Must(Communicator::Start(client->tables, specs, {}));
  const auto plan = std::make_shared<ShardOrder>(std::vector<Key>{42, 1, 42});
  plan->TakeInverse();
  const auto keys = std::make_shared<BatchKeys>(BatchKeys{{0, 1}, {0, 42}, {0, 1}, {1, 42}});
  Must(parameters->RequestPlanned(keys, {nullptr, nullptr, nullptr, plan}, 0));
  Must(parameters->Take(nullptr));
  Must(parameters->Update({keys, {{-1, -2}, {-3, -4}, {-5, -6}, {-7, -8}}}, nullptr));
  Must(parameters->Flush(nullptr));
  Must(parameters->Request(std::make_shared<BatchKeys>(4, std::vector<Key>{0, 1, 42}), 1));
  EXPECT_EQ(Must(parameters->Take(nullptr)),
            (BatchRows{{1, 2, 0}, {3, 0, 4}, {5, 6, 0}, {0, 7, 8}}));
}

TEST(Async, ANanFailsItsOwnUpdate) {
  FakeCluster cluster(1);
  const Stepper stepper(cluster, 0, 1, {});
  Must(stepper.parameters->Request(stepper.keys, 0));
  Must(stepper.parameters->Take(nullptr));
  EXPECT_TRUE(FailsWith(stepper.Update(std::nanf("")), "key 0", "NaN"));
  EXPECT_EQ(stepper.Totals()[0], 0);
}

}  // namespace
}  // namespace parashard
