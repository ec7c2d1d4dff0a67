// Geo copies against servers in one process.

#include "communicator/geo_communicator.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/fakes.h"
#include "tests/support/in_parallel.h"
#include "tests/support/local_parameters.h"

namespace parashard {
namespace {

using testing::Each;
using testing::ElementsAre;

const TableSpec kSums{"sums", 1, {.lr = 1}};
constexpr Faults kFaultyNetwork{.drop = 0.1, .repeat = 0.1, .delay = 0.2};

std::shared_ptr<const BatchKeys> Batch(std::vector<Key> keys) {
  return std::make_shared<BatchKeys>(BatchKeys{std::move(keys)});
}

struct GeoTrainer {
  GeoTrainer(FakeCluster& cluster, GeoOptions options, const TableSpec& spec = kSums)
      : client(cluster.NewClient()), copy(client->tables, {spec}, options) {
    Must(client->tables.CreateTable(spec));
  }

  // Adds 1 to each row of kSums, and gives what they were.
  std::vector<float> Step(const std::vector<Key>& keys) {
    Must(copy.Request(Batch(keys), 0));
    const BatchRows rows = Must(copy.Take(nullptr));
    Must(copy.Update({Batch(keys), {std::vector<float>(keys.size(), -1)}}, nullptr));
    return rows[0];
  }

  std::unique_ptr<FakeCluster::Client> client;
  GeoCommunicator copy;
};

TEST(Geo, ChangesReachTheServersEveryKStepsAsOneTrainersShare) {
  FakeCluster cluster(2);
  GeoTrainer one(cluster, {.trainer_count = 2, .k_steps = 4});
  GeoTrainer other(cluster, {.trainer_count = 2, .k_steps = 4});
  for (int step = 0; step < 3; ++step) EXPECT_THAT(one.Step({7}), ElementsAre(step));
  EXPECT_THAT(other.Step({7}), ElementsAre(0));
  one.Step({7});
  EXPECT_THAT(one.Step({7}), ElementsAre(2));
  EXPECT_THAT(other.Step({7}), ElementsAre(1));
  Must(other.copy.Flush(nullptr));
  EXPECT_THAT(other.Step({7}), ElementsAre(3));
}

TEST(Geo, NothingIsLostOnAFaultyNetworkOrToEviction) {
  for (const uint64_t cache_bytes : {uint64_t{1} << 30, uint64_t{2000}, uint64_t{1}}) {
    FakeCluster cluster(2, kFaultyNetwork);
    InParallel(2, [&](uint32_t) {
      GeoTrainer trainer(cluster, {.trainer_count = 2, .k_steps = 7, .cache_bytes = cache_bytes});
      for (int step = 0; step < 30; ++step) trainer.Step(KeyRange(step % 10 * 10, 10));
      return trainer.copy.Finish();
    });
    EXPECT_THAT(Pulled(cluster.NewClient()->tables, kSums, KeyRange(0, 100)), Each(3));
  }
}

TEST(Geo, AFullCacheIsSentBeforeItsRoundIsOver) {
  FakeCluster cluster(1);
  GeoTrainer trainer(cluster, {.k_steps = 1000, .cache_bytes = 2000});
  trainer.Step(KeyRange(0, 100));
  trainer.Step({500});
  EXPECT_THAT(Pulled(trainer.client->tables, kSums, {0, 99, 500}), ElementsAre(1, 1, 0));
}

TEST(Geo, OneTrainerEqualsLocalTrainingForEveryRuleThoughItRequestsAhead) {
  for (const OptimizerKind kind :
       {OptimizerKind::kSgd, OptimizerKind::kAdagrad, OptimizerKind::kRowwiseAdagrad,
        OptimizerKind::kAdam, OptimizerKind::kFtrl}) {
    FakeCluster cluster(2);
    const TableSpec spec{"rows", 3, Optimizer::Default(kind), Initializer::Uniform(-1, 1, 0)};
    GeoTrainer trainer(cluster, {.k_steps = 3}, spec);
    Table table(spec);
    LocalParameters local({&table}, OnMissing::kInitialValue);
    Random random(1);
    const auto keys_of = [](int step) { return Batch(KeyRange(step * 3 % 7, 5)); };
    Must(trainer.copy.Request(keys_of(0), 0));
    for (int step = 0; step < 20; ++step) {
      Must(trainer.copy.Request(keys_of(step + 1), step + 1));
      Must(local.Request(keys_of(step), step));
      ASSERT_THAT(Must(trainer.copy.Take(nullptr))[0],
                  testing::Pointwise(testing::FloatNear(1e-5), Must(local.Take(nullptr))[0]));
      const BatchUpdate update{keys_of(step), {DrawGradients(random, 15)}};
      Must(trainer.copy.Update(update, nullptr));
      Must(local.Update(update, nullptr));
    }
  }
}

TEST(Geo, ChangesAndAssignmentsSurviveARestartWithTheirCounts) {
  const ScratchFolder folder;
  FakeCluster cluster(
      1, {}, {.allowed_folders = {folder.path()}, .storage = {.dir = folder.path() + "/state"}});
  TableSpec spec = kSums;
  spec.admission.count = 3;
  GeoTrainer trainer(cluster, {}, spec);
  TableClient& client = trainer.client->tables;
  for (int step = 0; step < 3; ++step)
    trainer.Step(step == 0 ? std::vector<Key>{1, 2, 3} : std::vector<Key>{1, 3});
  Must(trainer.copy.Flush(nullptr));
  Must(client.Insert(spec, std::vector<Key>{3, 4, 4}, std::vector<float>{7, 8, 9},
                     OnConflict::kOverwrite));
  cluster.Restart(0);
  EXPECT_THAT(Pulled(client, spec, {1, 2, 3, 4}), ElementsAre(3, 0, 7, 9));
  Contents contents = ContentsOf(Save(client, folder.path() + "/model"));
  EXPECT_EQ(AsEntry(contents["sums"][2]).kind, EntryKind::kCandidate);
  EXPECT_EQ(AsEntry(contents["sums"][3]).counts.shows, 3);
}

}  // namespace
}  // namespace parashard
