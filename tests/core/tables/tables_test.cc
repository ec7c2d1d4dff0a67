// Clients and servers in one process, on a network that may drop, repeat and delay messages.

#include <cmath>
#include <filesystem>
#include <map>
#include <numeric>

#include "communicator/client/protocol.h"
#include "communicator/client/servers.h"
#include "table/table.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

using testing::Each;
using testing::ElementsAre;

// A gradient of -1 adds 1.
const TableSpec kCounts{"counts", 2, {.lr = 1}};

Faults FaultyNetwork(uint64_t seed) {
  return {.drop = 0.2, .repeat = 0.2, .delay = 0.3, .seed = seed};
}

class Seeded : public testing::TestWithParam<int> {};

TEST_P(Seeded, EveryPushIsAppliedExactlyOnce) {
  FakeCluster cluster(3, FaultyNetwork(GetParam()));
  const auto sent = InParallel(4, [&](uint32_t rank) {
    // Small limits, so that frames are split and the window fills.
    const auto client = cluster.NewClient({.frame_bytes = 2048, .window_bytes = 200'000});
    Must(client->tables.CreateTable(kCounts));
    Random random(GetParam() * 10 + rank);
    std::vector<float> counts(5000 * 2);
    std::vector<std::shared_ptr<Completion>> pushes;
    for (int step = 0; step < 100; ++step) {
      std::vector<Key> keys(random.Below(step % 10 == 0 ? 8000 : 20));
      for (Key& key : keys) {
        key = random.Below(5000);
        ++counts[2 * key];
        ++counts[2 * key + 1];
      }
      const std::vector<float> gradients(keys.size() * 2, -1);
      const TableGradients batch{TableKeys(kCounts, keys), gradients};
      pushes.push_back(Must(client->tables.StartPush({&batch, 1}, {})));
    }
    for (const auto& push : pushes) Must(push->Wait());
    return counts;
  });
  std::vector<float> totals(sent[0].size());
  for (const auto& counts : sent)
    std::ranges::transform(totals, counts, totals.begin(), std::plus());
  EXPECT_EQ(Pulled(cluster.NewClient({.frame_bytes = 2048})->tables, kCounts, KeyRange(0, 5000)),
            totals);
  EXPECT_GT(cluster.world.faults_injected(), 500U);
}

// Counting cannot show a change of order, but Adam does.
TEST_P(Seeded, AClientsPushesAreAppliedInOrder) {
  const TableSpec spec{"adam", 3, Optimizer::Default(OptimizerKind::kAdam),
                       Initializer::Normal(0, 1, 1)};
  FakeCluster cluster(2, FaultyNetwork(GetParam()));
  const auto client = cluster.NewClient();
  Must(client->tables.CreateTable(spec));
  Table expected(spec);
  Random random(GetParam());
  std::vector<std::shared_ptr<Completion>> pushes;
  for (int step = 0; step < 100; ++step) {
    const std::vector<Key> keys =
        KeyRange(0, step % 5 == 0 ? 4000 : 10);  // On the worker threads, or not.
    std::vector<float> gradients(keys.size() * spec.dim);
    for (float& g : gradients) g = random.Uniform() - 0.5;
    expected.Push(keys, {gradients});
    const TableGradients batch{TableKeys(spec, keys), gradients};
    pushes.push_back(Must(client->tables.StartPush({&batch, 1}, {})));
  }
  for (const auto& push : pushes) Must(push->Wait());
  std::vector<float> weights(4100 * spec.dim);
  expected.Pull(KeyRange(0, 4100), OnMissing::kInitialValue, weights);
  EXPECT_EQ(Pulled(client->tables, spec, KeyRange(0, 4100)), weights);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Seeded, testing::Range(0, 4));

class Tables : public testing::Test {
 protected:
  Tables() { Must(tables_.CreateTable(kCounts)); }

  const ScratchFolder allowed_;
  FakeCluster cluster_{
      2, {}, {.worker_threads = 2, .allowed_folders = {allowed_.path()}, .max_sessions = 3}};
  std::unique_ptr<FakeCluster::Client> client_ = cluster_.NewClient();
  TableClient& tables_ = client_->tables;
};

TEST_F(Tables, ABadPushIsRefusedAndChangesNothingOnAnyServer) {
  const std::vector<Key> keys = KeyRange(0, 100);
  std::vector<float> gradients(200, -1);
  gradients[199] = std::nanf("");
  EXPECT_TRUE(FailsWith(tables_.Push(TableKeys(kCounts, keys), gradients), "\"counts\"",
                        "key 99, column 1", "NaN"));
  EXPECT_TRUE(FailsWith(tables_.Push(TableKeys(kCounts, keys), std::vector<float>(300)), "dim 2",
                        "200 gradients, not 300"));
  EXPECT_TRUE(FailsWith(
      tables_.Push(TableKeys(kCounts, std::vector<Key>{1, 1}), std::vector<float>(4, 3e38F)),
      "inf"));
  // These pass the client's own check.
  EXPECT_TRUE(FailsWith(tables_.Push(TableKeys({"counts", 3}, keys), std::vector<float>(300)),
                        "server", "has dim 2"));
  EXPECT_TRUE(FailsWith(tables_.Push(TableKeys({"count", 2}, keys), std::vector<float>(200)),
                        "no table \"count\"", "Did you mean \"counts\""));
  EXPECT_EQ(Must(tables_.Describe())[0].rows, 0U);

  Must(tables_.Push(TableKeys(kCounts, keys), std::vector<float>(200, -1)));
  Must(tables_.Push(TableKeys(kCounts, std::vector<Key>()), {}));
  EXPECT_THAT(Pulled(tables_, kCounts, keys), Each(1));
}

TEST_F(Tables, AServerChecksARequestWholeWhateverTheClientDoes) {
  Cancellation cancellation;
  Session session(client_->process.runtime, 1, cluster_.endpoints[1], 1 << 20, cancellation);
  Completion opened(1);
  session.Open(2, [&](const auto& reply) { opened.FinishPart(reply.status()); });
  Must(opened.Wait());
  const auto push = [&](const std::vector<Key>& keys, const std::vector<float>& gradients,
                        const std::vector<IndexedCounts>& tallies = {}) {
    proto::PushT request;
    for (int i = 0; i < 2; ++i)
      request.parts.push_back(
          std::make_unique<proto::PushPartT>(proto::PushPartT{.name = "counts"}));
    const auto answered = std::make_shared<Completion>(1);
    // The first part is sound.
    session.Change(
        TableRequest(std::move(request)),
        {Buffer::CopyOf<Key>(std::vector<Key>{42}), Buffer::CopyOf<float>(std::vector<float>{1, 1}),
         Buffer(), Buffer::CopyOf<Key>(keys), Buffer::CopyOf<float>(gradients),
         Buffer::CopyOf<IndexedCounts>(tallies)},
        [answered](const absl::StatusOr<Message>& reply) { answered->FinishPart(reply.status()); });
    return answered->Wait();
  };
  EXPECT_TRUE(FailsWith(push({0}, {1, std::nanf("")}), "server 1", "NaN"));
  EXPECT_TRUE(FailsWith(push({0}, {1, 1}, {{0, {1, 2}}}), "1 shows and 2 clicks"));
  EXPECT_TRUE(FailsWith(push({0}, {1, 1}, {{1, {1, 1}}}), "a key that the push lacks"));
  EXPECT_TRUE(FailsWith(push({0}, {1}), "2 gradients, not 1"));
  EXPECT_TRUE(FailsWith(push({0, 1}, {1, 1, 1, 1}), "shard order"));
  EXPECT_EQ(Must(tables_.Describe())[0].rows, 0U);
  Must(push({0}, {1, 1}));
  EXPECT_EQ(Must(tables_.Describe())[0].rows, 2U);
}

TEST_F(Tables, APushAfterAPullOfTheSameKeysAlsoFindsRowsMadeInBetween) {
  const std::vector<Key> keys = KeyRange(0, 5000);
  const auto add_one = [&](size_t count) {
    Must(tables_.Push(TableKeys(kCounts, KeyRange(0, count)), std::vector<float>(2 * count, -1)));
  };
  add_one(4950);
  Pulled(tables_, kCounts, keys);
  add_one(4975);
  add_one(5000);
  const std::vector<float> counts = Pulled(tables_, kCounts, keys);
  for (const Key key : keys) ASSERT_EQ(counts[2 * key], 1 + (key < 4950) + (key < 4975)) << key;
  EXPECT_EQ(Must(tables_.Describe())[0].rows, 5000U);
}

TEST_F(Tables, CreatingAgainAttachesOrShowsTheDifference) {
  const auto other = cluster_.NewClient();
  Must(other->tables.CreateTable({"counts", 2, {.lr = 5}}));
  EXPECT_EQ(Must(other->tables.Describe())[0].spec, kCounts);
  EXPECT_TRUE(FailsWith(other->tables.CreateTable({"counts", 4}), "dim 2, not dim 4"));
}

TEST_F(Tables, ADenseTableIsShardedAndKeepsItsFirstValue) {
  const TableSpec dense = TableSpec::Dense("dense", 5000, {.lr = 1});
  Must(tables_.CreateTable(dense));
  const std::vector<Key> keys = KeyRange(0, dense.dense_rows());
  const std::vector<float> sixes(keys.size() * dense.dim, 6);
  Must(tables_.Insert(dense, keys, sixes, OnConflict::kKeep));
  const TableGradients batch{TableKeys(dense, keys), sixes, /*averaged=*/true};
  Must(Must(tables_.StartPush({&batch, 1}, {.samples = 4}))->Wait());
  Must(tables_.Insert(dense, keys, sixes, OnConflict::kKeep));
  EXPECT_THAT(Pulled(tables_, dense, keys), Each(4.5));
  EXPECT_TRUE(
      FailsWith(tables_.Push(TableKeys(dense, std::vector<Key>{20}), std::vector<float>(dense.dim)),
                "only 5,000 values"));
}

TEST_F(Tables, AClientWithAnotherListOfServersIsRefused) {
  std::ranges::reverse(cluster_.endpoints);
  EXPECT_TRUE(FailsWith(cluster_.NewClient()->tables.Connect(), "one list of servers"));
}

TEST_F(Tables, AForgottenClientIsRefusedNotTakenForANewOne) {
  std::vector<std::unique_ptr<FakeCluster::Client>> others;
  for (int i = 0; i < 3; ++i) Must(others.emplace_back(cluster_.NewClient())->tables.Connect());
  EXPECT_TRUE(
      FailsWith(tables_.Push(TableKeys(kCounts, std::vector<Key>{1}), std::vector<float>{1, 1}),
                "forgotten"));
  EXPECT_THAT(Pulled(others[0]->tables, kCounts, {1}), ElementsAre(0, 0));
}

TEST_F(Tables, AClientThatWasTakenForDeadCarriesOn) {
  Must(PushAll(tables_, kCounts, KeyRange(0, 100), -1));
  client_->process.frozen = true;
  cluster_.world.Elapse(2 * cluster_.world.timeouts.peer);
  client_->process.frozen = false;
  Must(PushAll(tables_, kCounts, KeyRange(0, 100), -1));
  EXPECT_THAT(Pulled(tables_, kCounts, KeyRange(0, 100)), Each(2));
}

TEST_F(Tables, AFrozenServerIsNamed) {
  cluster_.processes[1]->frozen = true;
  EXPECT_TRUE(FailsWith(tables_.Describe(), "server 1 (host:1001) has been silent for 30 s"));
}

TEST_F(Tables, AServerThatComesBackEmptyIsNotTrainedOn) {
  cluster_.Restart(1);
  EXPECT_TRUE(FailsWith(tables_.Push(TableKeys(kCounts, KeyRange(0, 100)), std::vector<float>(200)),
                        "server 1", "restarted"));
}

TEST_F(Tables, ServersSaveAndLoadOnlyInAllowedFoldersThatTheyShare) {
  const ScratchFolder outside;
  std::filesystem::create_directory_symlink(outside.path(), allowed_ / "link");
  Servers& servers = tables_.servers();
  for (const std::string& folder :
       {outside.path(), allowed_ / "link", allowed_ / "..", allowed_.path() + "x"}) {
    EXPECT_TRUE(FailsWith(servers.ChangeAll(TableRequest(proto::BeginSaveT{.folder = folder})),
                          "outside the folders"))
        << folder;
    EXPECT_TRUE(FailsWith(servers.Load(folder, 1, ""), "outside the folders")) << folder;
  }
  const auto check = TableRequest(proto::CheckFolderT{.folder = allowed_.path(), .probe = "probe"});
  EXPECT_TRUE(FailsWith(servers.ReadAll(check), "server 0", "does not share"));
  allowed_.Write("probe", "");
  Must(servers.ReadAll(check));
  EXPECT_TRUE(ContentsOf(Save(tables_, allowed_.path())).contains("counts"));
}

}  // namespace
}  // namespace parashard
