// Checkpoints of a cluster in one process.

#include <atomic>
#include <filesystem>
#include <future>
#include <set>

#include "communicator/client/servers.h"
#include "table/spec_codec.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

using testing::Each;

const TableSpec kCounts{"counts", 64, {.lr = 1}};

class Saving : public testing::Test {
 protected:
  Saving() {
    Must(client_.CreateTable(kCounts));
    Must(PushAll(client_, kCounts, keys_, -1));
  }

  ServerOptions Options(const std::string& state, uint64_t memory = 0) const {
    return {.worker_threads = 2,
            .allowed_folders = {scratch_.path()},
            .storage = {memory, scratch_ / state}};
  }

  absl::Status ChangeOne(size_t server, proto::TableRequestT request) {
    const auto answered = std::make_shared<Completion>(1);
    client_.servers()[server].Change(std::move(request), {}, [answered](const auto& reply) {
      answered->FinishPart(reply.status());
    });
    return answered->Wait();
  }

  const std::vector<Key> keys_ = KeyRange(0, 3000);
  const ScratchFolder scratch_;
  const std::string folder_ = scratch_ / "model";
  PosixFileSystem files_;
  FakeCluster cluster_{3, {}, Options("state")};
  const std::unique_ptr<FakeCluster::Client> connection_ = cluster_.NewClient();
  TableClient& client_ = connection_->tables;
};

TEST_F(Saving, EveryBitSurvivesGoingFrom3ServersTo5To1) {
  Random random(0);
  for (size_t kind = 0; kind < std::size(kOptimizerNames); ++kind) {
    const TableSpec spec{.name = std::string(kOptimizerNames[kind]),
                         .dim = 5,
                         .optimizer = Optimizer::Default(static_cast<OptimizerKind>(kind)),
                         .admission = {.count = 2}};
    Must(client_.CreateTable(spec));
    Must(client_.SetDate(100 + kind));
    std::vector<Key> keys = DrawKeys(random, 5000, 4000);
    keys.insert(keys.end(), {0, 0, ~Key{0}, ~Key{0}});
    Must(client_.Push(TableKeys(spec, keys), DrawGradients(random, keys.size() * spec.dim)));
  }
  const Contents original = ContentsOf(Save(client_, folder_));
  const std::vector<TableInfo> tables = Must(client_.Describe());
  for (const uint16_t count : {5, 1}) {
    FakeCluster cluster(count, {}, Options(absl::StrCat(count)));
    const auto other = cluster.NewClient();
    Must(Load(other->tables, folder_));
    EXPECT_TRUE(ContentsOf(Save(other->tables, folder_)) == original);
    EXPECT_TRUE(std::ranges::equal(
        Must(other->tables.Describe()), tables, [](const auto& a, const auto& b) {
          return a.spec == b.spec && a.rows == b.rows && a.candidates == b.candidates;
        }));
  }
}

TEST_F(Saving, ADeltaHoldsOnlyWhatChangedAndMayFollowALoadOnOtherServers) {
  Save(client_, folder_);
  FakeCluster cluster(2, {}, Options("two"));
  const auto other = cluster.NewClient();
  Must(Load(other->tables, folder_));
  Must(PushAll(other->tables, kCounts, KeyRange(2900, 300), -1));
  Save(other->tables, folder_, /*delta=*/true);
  const CheckpointReader delta = Must(CheckpointReader::Open(files_, folder_));
  uint64_t entries = 0;
  for (const auto& part : delta.manifest().parts)
    entries += part->table_index == 0 ? part->entries : 0;
  EXPECT_EQ(entries, 300U);
  EXPECT_TRUE(ContentsOf(folder_) == ContentsOf(Save(other->tables, scratch_ / "full")));
  // The first cluster knows nothing of that delta, so it can only write a base.
  Save(client_, folder_, /*delta=*/true);
  EXPECT_EQ(Must(CheckpointReader::Open(files_, folder_)).depth(), 0U);
}

TEST_F(Saving, DeltasStayRightWhenGenerationsWrapAround) {
  FakeCluster cluster(1, {}, Options("one", 2 << 20));
  const auto other = cluster.NewClient();
  Must(other->tables.CreateTable(kCounts));
  Must(PushAll(other->tables, kCounts, KeyRange(0, 8000), -1));
  for (Key key = 0; key < 260; ++key) {
    Must(PushAll(other->tables, kCounts, KeyRange(key * 20, 40), -1));
    // A save that fails ends a generation too.
    const proto::BeginSaveT failing{.folder = scratch_ / "absent", .id = key + 1};
    if (key > 0 && key < 253) {
      Must(other->tables.servers().ChangeAll(TableRequest(failing)));
      continue;
    }
    const Contents delta = ContentsOf(Save(other->tables, folder_, /*delta=*/true));
    EXPECT_EQ(Must(CheckpointReader::Open(files_, folder_)).depth() > 0, key > 0);
    const std::vector<float> weights = Pulled(other->tables, kCounts, KeyRange(0, 8000));
    for (const auto& [stored, bytes] : delta.at("counts")) {
      ASSERT_EQ(AsEntry(bytes).values()[0], weights[stored * kCounts.dim]);
    }
  }
}

TEST_F(Saving, NoPushIsTornByASaveThatRunsBesideIt) {
  FakeCluster cluster(2, {}, Options("two", 2 << 20));
  const auto saver = cluster.NewClient();
  const auto other = cluster.NewClient();
  Must(saver->tables.CreateTable(kCounts));
  const std::vector<Key> keys = KeyRange(0, 12'000);
  for (TableClient* pusher : {&saver->tables, &other->tables}) {
    std::atomic<int> pushes = 0;
    const std::jthread pushing([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        Must(PushAll(*pusher, kCounts, keys, -1));
        ++pushes;
        pushes.notify_all();
      }
    });
    for (int round = 0; round < 4; ++round) {
      pushes.wait(pushes);
      const Contents saved = ContentsOf(Save(saver->tables, folder_, /*delta=*/true));
      ASSERT_EQ(saved.at("counts").size(), keys.size());
      // Another client's push may reach one server before the save, and the other after it.
      std::set<float> values[2];
      for (const auto& [key, bytes] : saved.at("counts")) {
        const Entry& row = AsEntry(bytes);
        values[pusher == &other->tables && ShardOf(key) >= kShardCount / 2 ? 1 : 0].insert(
            {row.counts.shows, row.values()[0], row.values()[kCounts.dim - 1]});
      }
      EXPECT_TRUE(values[0].size() == 1 && values[1].size() <= 1);
    }
  }
}

TEST_F(Saving, ADamagedCheckpointIsRefusedByNameAndTheTablesStay) {
  const std::string base = Save(client_, folder_);
  Must(PushAll(client_, kCounts, KeyRange(0, 100), -1));
  Save(client_, folder_, /*delta=*/true);
  Must(PushAll(client_, kCounts, keys_, -1));
  const Contents live = ContentsOf(Save(client_, scratch_ / "live"));

  const std::string path = base + "/table-0.shards-0682-0723";
  const std::string whole = Must(files_.ReadFile(path));
  std::string altered = whole;
  altered[whole.size() - 5] ^= 1;
  std::string newer = whole;
  newer[8] = 9;
  for (const std::string& bytes : {whole.substr(0, whole.size() - 1), altered, newer,
                                   Must(files_.ReadFile(base + "/table-0.shards-0000-0041"))}) {
    Must(files_.WriteFile(path, bytes));
    EXPECT_TRUE(FailsWith(Load(client_, folder_), "server 2", path));
  }
  Must(files_.Remove(path));
  EXPECT_TRUE(FailsWith(Load(client_, folder_), "server 2", path));
  EXPECT_TRUE(ContentsOf(Save(client_, scratch_ / "live")) == live);
}

TEST_F(Saving, AKillOrAFullDiskLeavesTheVersionBeforeAndCostsTheNextDeltaNothing) {
  const Contents before = ContentsOf(Save(client_, folder_));
  Must(PushAll(client_, kCounts, KeyRange(1000, 3000), -1));
  // The save's parts take hundreds of writes. The log is on another disk.
  cluster_.processes[1]->files.FillAfter(50, folder_);
  EXPECT_TRUE(FailsWith(Must(PendingSave::Begin(client_, files_, folder_, true))->Commit({}),
                        "server 1", "No space"));
  cluster_.processes[1]->files.Heal();

  auto save = Must(PendingSave::Begin(client_, files_, folder_, true));
  cluster_.Restart(2);
  EXPECT_TRUE(FailsWith(save->Commit({}), "server 2", "restarted during the save"));
  save.reset();
  EXPECT_THAT(Must(files_.List(folder_)), testing::ElementsAre("version-000001"));
  EXPECT_TRUE(ContentsOf(folder_) == before);

  EXPECT_TRUE(ContentsOf(Save(client_, folder_, true)) ==
              ContentsOf(Save(client_, scratch_ / "full")));
  EXPECT_EQ(Must(CheckpointReader::Open(files_, folder_)).depth(), 1U);
}

TEST_F(Saving, NoDeltaIsBuiltOnAChainThatHasLostAFile) {
  const std::string base = Save(client_, folder_);
  Save(client_, folder_, /*delta=*/true);
  Must(files_.Remove(base + "/table-0.shards-0000-0041"));
  EXPECT_EQ(ContentsOf(Save(client_, folder_, /*delta=*/true)).at("counts").size(), keys_.size());
}

TEST_F(Saving, ATableThatTheParentLacksIsSavedWhole) {
  const TableSpec late{"late", 1};
  proto::CreateTableT create;
  create.spec = EncodeSpec(late);
  Must(ChangeOne(0, TableRequest(create)));
  EXPECT_FALSE(ContentsOf(Save(client_, folder_)).contains("late"));
  Must(client_.CreateTable(late));
  Must(PushAll(client_, late, keys_, 1));
  EXPECT_EQ(ContentsOf(Save(client_, folder_, /*delta=*/true)).at("late").size(), keys_.size());
}

TEST_F(Saving, AFileThatGoesAfterItsCheckCostsAServerWithALogNothing) {
  const std::string version = Save(client_, folder_);
  const uint64_t id = Must(CheckpointReader::Open(files_, version)).manifest().id;
  Must(PushAll(client_, kCounts, keys_, -1));
  Must(files_.Remove(version + "/table-0.shards-0000-0041"));
  EXPECT_TRUE(
      FailsWith(ChangeOne(0, TableRequest(proto::LoadT{.version = version, .id = id, .epoch = 5})),
                "table-0.shards-0000-0041"));
  EXPECT_THAT(Pulled(cluster_.NewClient()->tables, kCounts, keys_), Each(2));
  cluster_.Restart(0);
  EXPECT_THAT(Pulled(client_, kCounts, keys_), Each(2));
}

TEST_F(Saving, ALoadShutsOutOlderClientsEvenAfterARestart) {
  Save(client_, folder_);
  const auto old = cluster_.NewClient();
  Must(PushAll(old->tables, kCounts, keys_, -1));
  Must(Load(client_, folder_));
  EXPECT_TRUE(FailsWith(PushAll(old->tables, kCounts, keys_, -1), "loading a checkpoint"));
  Must(files_.Remove(folder_));
  for (size_t server = 0; server < 3; ++server) cluster_.Restart(server);
  EXPECT_TRUE(FailsWith(PushAll(old->tables, kCounts, keys_, -1), "loading a checkpoint"));
  EXPECT_THAT(Pulled(client_, kCounts, keys_), Each(1));
}

TEST_F(Saving, ALoadOutlastsAKillAtAnyOfItsWrites) {
  Save(client_, folder_);
  for (uint64_t writes = 0;; writes += writes < 20 || writes > 340 ? 1 : 80) {
    Must(PushAll(client_, kCounts, keys_, -1));
    FakeWorld::Process& victim = *cluster_.processes[0];
    victim.files.DieAfter(writes, [&] { victim.frozen = true; });
    auto loaded = std::async([&] { return Load(client_, folder_); });
    while (!victim.frozen && loaded.wait_for(Seconds(0.001)) != std::future_status::ready) {
    }
    const bool was_killed = victim.frozen;
    cluster_.Restart(0);
    Must(loaded.get());
    const std::vector<float> weights = Pulled(client_, kCounts, keys_);
    ASSERT_EQ(std::ranges::count(weights, 1), std::ssize(weights)) << writes;
    if (!was_killed) break;
  }
}

TEST_F(Saving, ALoadThatReachedOnlySomeServersIsNotTrainedOn) {
  Save(client_, folder_);
  Must(ChangeOne(1, TableRequest(proto::LoadT{.epoch = 5})));
  const auto later = cluster_.NewClient();
  EXPECT_TRUE(FailsWith(later->tables.CreateTable(kCounts), "server 1", "different loads"));
  Must(Load(later->tables, folder_));
  EXPECT_THAT(Pulled(later->tables, kCounts, keys_), Each(1));
}

}  // namespace
}  // namespace parashard
