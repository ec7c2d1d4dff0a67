// Servers that have a memory budget, with and without a folder to spill to.

#include "tests/support/fake_cluster.h"
#include "tests/support/stored_tables.h"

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
      1, {}, {.lanes = 2, .storage = {kBudget, scratch_.path(), Durability::kNone}}};
  const std::unique_ptr<FakeCluster::Client> connection_ = cluster_.NewClient();
  TableClient& client_ = connection_->tables;
};

TEST_F(Spilling, HotRowsStayThroughAScanOfColdKeys) {
  Use(kWide, 0, 20'000);
  for (int round = 0; round < 2; ++round) Use(kWide, 0, 1000);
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

TEST(WithNoFolder, AFullServerRefusesNewRowsButGoesOnWithItsOwn) {
  const ScratchFolder scratch;
  FakeCluster cluster(1, {},
                      {.lanes = 2, .allowed_folders = {scratch.path()}, .storage = {kBudget}});
  const auto connection = cluster.NewClient();
  TableClient& client = connection->tables;
  Must(client.CreateTable(kWide));
  Key rows = 0;
  absl::Status pushed;
  for (; (pushed = PushAll(client, kWide, KeyRange(rows, 100), -1)).ok(); rows += 100)
    ASSERT_LT(rows, 3000U);
  EXPECT_TRUE(FailsWith(pushed, "server 0", "budget of 3 MiB", "--dir"));
  EXPECT_GE(rows, 1500U);

  EXPECT_FALSE(PushAll(client, kWide, KeyRange(0, rows + 100), -1).ok());
  Must(PushAll(client, kWide, KeyRange(0, rows), -1));
  EXPECT_THAT(Pulled(client, kWide, KeyRange(0, rows)), Each(2));
  EXPECT_EQ(Must(client.Describe())[0].rows, rows);
  EXPECT_EQ(Must(client.Shrink("wide", {})), rows);
  Must(PushAll(client, kWide, KeyRange(rows, 100), -1));
}

TEST(WithNoFolder, ACheckpointThatCannotFitIsRefusedBeforeAnythingIsDropped) {
  const ScratchFolder scratch;
  FakeCluster large(1, {}, {.allowed_folders = {scratch.path()}});
  FakeCluster small(1, {}, {.allowed_folders = {scratch.path()}, .storage = {kBudget}});
  const auto saver = large.NewClient();
  const auto loader = small.NewClient();
  for (const auto* client : {&saver, &loader}) Must((*client)->tables.CreateTable(kWide));
  Must(PushAll(saver->tables, kWide, KeyRange(0, 4000), -1));
  Must(PushAll(loader->tables, kWide, {7}, -5));
  EXPECT_TRUE(
      FailsWith(Load(loader->tables, Save(saver->tables, scratch.path())), "budget of 3 MiB"));
  EXPECT_THAT(Pulled(loader->tables, kWide, {7}), Each(5));
}

}  // namespace
}  // namespace parashard
