// Show and click counts beyond 2^24, where a float no longer holds every whole number.

#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

const TableSpec kTable{"t", 1, {.lr = 1}};
constexpr float kStart = 1 << 25;
constexpr int kPushes = 1000;

class LargeCounts : public testing::Test {
 protected:
  void Push(TableClient& client, Counts each, const PushOptions& options = {}) const {
    const std::vector<float> zeros(keys_.size());
    const std::vector<Counts> counts(keys_.size(), each);
    const TableGradients batch{.keys = TableKeys(kTable, keys_), .values = zeros, .counts = counts};
    Must(Must(client.StartPush({&batch, 1}, options))->Wait());
  }

  void Begin(TableClient& client) const {
    Must(client.CreateTable(kTable));
    Push(client, {kStart, kStart});
  }

  Contents Stored(TableClient& client) const {
    return ContentsOf(Save(client, scratch_ / "model"));
  }

  // A count moves by four, at one push in four, so the deviation of its total is 55.
  static void ExpectGrowth(const Contents& contents) {
    for (const auto& [key, bytes] : contents.at(kTable.name)) {
      EXPECT_NEAR(AsEntry(bytes).counts.shows, kStart + kPushes, 400);
      EXPECT_EQ(AsEntry(bytes).counts.clicks, AsEntry(bytes).counts.shows);
    }
  }

  const ScratchFolder scratch_;
  const std::vector<Key> keys_ = KeyRange(0, 10);
};

TEST_F(LargeCounts, GoOnGrowingAndAreReplayedExactly) {
  FakeCluster cluster(
      1, {}, {.allowed_folders = {scratch_.path()}, .storage = {.dir = scratch_ / "state"}});
  const auto client = cluster.NewClient();
  Begin(client->tables);
  for (int push = 0; push < kPushes; ++push) Push(client->tables, {1, 1});
  const Contents before = Stored(client->tables);
  ExpectGrowth(before);
  cluster.Restart(0);
  EXPECT_EQ(Stored(cluster.NewClient()->tables), before);
}

TEST_F(LargeCounts, SyncStepsGiveTheSameBitsOnAnyNumberOfServers) {
  std::vector<Contents> results;
  for (const uint16_t servers : {1, 3}) {
    FakeCluster cluster(servers, {}, {.allowed_folders = {scratch_.path()}});
    const auto client = cluster.NewClient();
    Begin(client->tables);
    Must(client->tables.BeginSteps({.id = 1, .sync = true}));
    for (int push = 0; push < kPushes; ++push) {
      Push(client->tables, {1, 1}, {.group = 1, .steps = 1});
    }
    ExpectGrowth(results.emplace_back(Stored(client->tables)));
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST_F(LargeCounts, RepeatsInOnePushAreAllCounted) {
  FakeCluster cluster(1, {}, {.allowed_folders = {scratch_.path()}});
  const auto client = cluster.NewClient();
  Must(client->tables.CreateTable(kTable));
  std::vector<Counts> counts(101, kOneShow);
  counts[0] = {kStart, 0};
  Must(client->tables.Push(TableKeys(kTable, std::vector<Key>(101, 7)), std::vector<float>(101),
                           counts));
  EXPECT_EQ(AsEntry(Stored(client->tables)["t"][7]).counts.shows, kStart + 100);
}

}  // namespace
}  // namespace parashard
