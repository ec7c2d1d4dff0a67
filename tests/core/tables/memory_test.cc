// Servers that have a memory budget, with and without a folder to spill to.

#include <filesystem>

#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

using testing::Each;

// A gradient of -1 adds 1. About 2,000 rows fit the budget.
const TableSpec kWide{"wide", 250, {.lr = 1}};
constexpr uint64_t kBudget = 3 << 20;

class Spilling : public testing::Test {
 protected:
  Spilling() { Must(client_.CreateTable(kWide)); }

  void Use(const TableSpec& spec, Key first, size_t count) {
    for (Key key = first; key < first + count; key += 100) {
      Pulled(client_, spec, KeyRange(key, 100));
      Must(PushAll(client_, spec, KeyRange(key, 100), -1));
    }
  }

  // Shrinking and loading aside, only a pull of a row on disk adds to the rows in memory.
  uint64_t CountOnDisk(const std::vector<Key>& keys) {
    uint64_t on_disk = 0;
    for (const Key key : keys) {
      const uint64_t before = Must(client_.Describe()).back().rows_in_memory;
      Pulled(client_, kWide, {key});
      on_disk += Must(client_.Describe()).back().rows_in_memory != before ? 1 : 0;
    }
    return on_disk;
  }

  const ScratchFolder scratch_;
  FakeCluster cluster_{
      1, {}, {.worker_threads = 2, .storage = {kBudget, scratch_.path(), Durability::kNone}}};
  const std::unique_ptr<FakeCluster::Client> connection_ = cluster_.NewClient();
  TableClient& client_ = connection_->tables;
};

TEST_F(Spilling, HotRowsStayThroughAScanOfColdKeys) {
  Use(kWide, 0, 20'000);
  // A row is hot once it is used again while in memory. A few are evicted before their second use.
  for (int round = 0; round < 3; ++round) Use(kWide, 0, 1000);
  Use(kWide, 1000, 19'000);
  EXPECT_EQ(CountOnDisk(KeyRange(0, 1000)), 0U);
  EXPECT_GT(CountOnDisk(KeyRange(5000, 100)), 90U);
}

TEST_F(Spilling, RowsThatHaveBecomeHotDisplaceThoseThatWere) {
  for (int round = 0; round < 4; ++round) Use(kWide, 0, 1800);
  for (int round = 0; round < 10; ++round) {
    for (Key first = 10'000; first < 11'000; first += 100) {
      Use(kWide, first, 100);
      Use(kWide, first, 100);
    }
  }
  EXPECT_LT(CountOnDisk(KeyRange(10'000, 1000)), 10U);
}

TEST_F(Spilling, ATableThatIsNoLongerUsedGivesUpItsMemory) {
  const TableSpec other{"other", 100, {.lr = 1}};
  Must(client_.CreateTable(other));
  Use(kWide, 0, 5000);
  Use(other, 0, 50'000);
  const std::vector<TableInfo> tables = Must(client_.Describe());
  EXPECT_GT(tables[0].rows_in_memory, 3000U);
  EXPECT_LT(tables[1].rows_in_memory, 50U);
  EXPECT_THAT(Pulled(client_, kWide, KeyRange(0, 5000)), Each(1));
}

TEST_F(Spilling, ARequestMayBeLargerThanTheBudget) {
  const std::vector<Key> keys = KeyRange(0, 12'000);
  for (int push = 0; push < 2; ++push) Must(PushAll(client_, kWide, keys, -1));
  EXPECT_LT(Must(client_.Describe())[0].rows_in_memory * kWide.dim * sizeof(float), kBudget);
  std::vector<float> weights(keys.size() * kWide.dim);
  Must(Must(client_.StartPull({TableKeys(kWide, keys)}, {}))->Collect({weights}));
  EXPECT_EQ(std::ranges::count(weights, 2), std::ssize(weights));
}

class WithNoFolder : public testing::Test {
 protected:
  WithNoFolder() { std::filesystem::create_directory(temporary_); }

  ServerOptions Options() const {
    return {.worker_threads = 2,
            .allowed_folders = {scratch_.path()},
            .default_budget = kBudget,
            .temporary_folders = {scratch_ / "missing", temporary_}};
  }

  size_t CountSpills() const { return Must(PosixFileSystem().List(temporary_)).size(); }

  // Pushes three times the budget to each of two servers, and gives how many rows stay in memory.
  static uint64_t Overfill(TableClient& client) {
    Must(client.CreateTable(kWide));
    for (Key key = 0; key < kRows; key += 100) Must(PushAll(client, kWide, KeyRange(key, 100), -1));
    const std::vector<float> weights = Pulled(client, kWide, KeyRange(0, kRows));
    EXPECT_EQ(std::ranges::count(weights, 1), std::ssize(weights));
    return InfoOf(client, kWide).rows_in_memory;
  }

  static constexpr uint64_t kRows = 18'000;
  const ScratchFolder scratch_;
  const std::string temporary_ = scratch_ / "temporary";
};

TEST_F(WithNoFolder, ServersSpillOnlyOnceTheyMustAndLeaveNothing) {
  {
    FakeCluster cluster(2, {}, Options());
    const auto client = cluster.NewClient();
    Must(client->tables.CreateTable(kWide));
    Must(PushAll(client->tables, kWide, KeyRange(kRows, 500), -1));
    EXPECT_EQ(CountSpills(), 0U);
    EXPECT_LT(Overfill(client->tables), kRows / 3);
    EXPECT_EQ(CountSpills(), 2U);
  }
  EXPECT_EQ(CountSpills(), 0U);
}

TEST_F(WithNoFolder, ALoadReplacesTheSpilledRowsToo) {
  FakeCluster cluster(2, {}, Options());
  const auto client = cluster.NewClient();
  Overfill(client->tables);
  const std::string saved = Save(client->tables, scratch_ / "model");
  Must(PushAll(client->tables, kWide, KeyRange(0, 2 * kRows), -1));
  Must(Load(client->tables, saved));
  EXPECT_LT(InfoOf(client->tables, kWide).rows_in_memory, kRows / 3);
  EXPECT_THAT(Pulled(client->tables, kWide, KeyRange(0, 1000)), Each(1));
  EXPECT_THAT(Pulled(client->tables, kWide, KeyRange(kRows, 1000)), Each(0));
}

TEST_F(WithNoFolder, ServersThatCannotSpillExceedTheBudgetAndLoseNothing) {
  ServerOptions full_disk = Options();
  full_disk.disk_reserve = uint64_t{1} << 60;
  ServerOptions no_disk = Options();
  no_disk.temporary_folders = {"/dev/shm", scratch_ / "missing"};
  for (const ServerOptions& options : {full_disk, no_disk}) {
    FakeCluster cluster(2, {}, options);
    EXPECT_EQ(Overfill(cluster.NewClient()->tables), kRows);
  }
}

}  // namespace
}  // namespace parashard
