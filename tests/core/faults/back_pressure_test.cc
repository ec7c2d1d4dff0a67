// Servers whose credit windows fit only a few of their clients' requests.

#include "communicator/client/servers.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

// A gradient of -1 adds 1. All the rows have 400 KB, which is more than a client's initial credit.
const TableSpec kWide{"wide", 1000, {.lr = 1}};
const std::vector<Key> kKeys = KeyRange(0, 100);
constexpr uint32_t kTrainers = 6;
constexpr uint64_t kSteps = 5;

double MetricValue(FakeCluster& cluster, std::string_view name) {
  cluster.world.Elapse(2 * cluster.world.timeouts.heartbeat());
  for (const auto& collected : cluster.processes[0]->runtime.metrics->Published()) {
    for (const CollectedMetrics::Sample& sample : collected->values) {
      if (sample.metric.name == name) return sample.value;
    }
  }
  throw std::runtime_error("there is no such metric");
}

class SmallCreditWindow : public testing::TestWithParam<bool> {};

// In sync mode, one step's pushes and pulls are many times the window, and all must be there at
// once.
TEST_P(SmallCreditWindow, TotalsAreExactOnAFaultyNetwork) {
  const bool sync = GetParam();
  FakeCluster cluster(1, {.drop = 0.05, .repeat = 0.05, .delay = 0.05},
                      {.worker_threads = 2, .credit_window_bytes = 512 << 10});
  const auto observer = cluster.NewClient();
  Must(observer->tables.CreateTable(kWide));
  const std::vector<float> ones(kKeys.size() * kWide.dim, -1);
  const auto last_seen = InParallel(kTrainers, [&](uint32_t rank) {
    const auto client = cluster.NewClient({.frame_bytes = 100'000, .pull_bytes = 150'000});
    TableClient& tables = client->tables;
    const TableGradients batch{TableKeys(kWide, kKeys), ones};
    std::vector<float> rows(ones.size());
    Must(tables.BeginSteps({7, rank, kTrainers, sync}));
    for (uint64_t step = 1; step <= kSteps; ++step) {
      const auto pull = Must(tables.StartPull({batch.keys}, {.group = 7, .min_steps = step}));
      Must(Must(tables.StartPush({&batch, 1}, {.group = 7, .steps = 1}))->Wait());
      Must(pull->Collect({rows}, nullptr));
    }
    Must(tables.EndSteps(7));
    return rows.back();
  });
  EXPECT_THAT(last_seen, testing::Each(kTrainers * kSteps));
  EXPECT_THAT(Pulled(observer->tables, kWide, kKeys), testing::Each(kTrainers * kSteps));
  EXPECT_GE(MetricValue(cluster, "server_deferred_requests_total"), kTrainers * kSteps);
  // Repeated grants expire.
  while (MetricValue(cluster, "server_open_request_bytes") > 0) {
  }
}

INSTANTIATE_TEST_SUITE_P(SyncOrNot, SmallCreditWindow, testing::Bool());

TEST(Limits, AServerHoldsSoManyTables) {
  FakeCluster cluster(1, {}, {.max_tables = 2});
  const auto client = cluster.NewClient();
  for (const char* name : {"a", "b", "a"}) Must(client->tables.CreateTable({name, 1}));
  EXPECT_TRUE(FailsWith(client->tables.CreateTable({"c", 1}), "\"c\"", "at most 2 tables"));
}

TEST(Limits, AReplyIsNoLargerThanItsRequestHasAnnounced) {
  FakeCluster cluster(1);
  const auto client = cluster.NewClient();
  Must(client->tables.CreateTable(kWide));
  const auto pull = [&](size_t reply_bytes) {
    const Future<absl::StatusOr<Message>> reply;
    client->tables.servers()[0].Read(
        TableRequest(proto::PullT{.parts = {"wide", "wide"}}),
        Frames(2, Buffer::CopyOf<Key>({kKeys.data(), 1})), reply_bytes,
        [reply](absl::StatusOr<Message> got) { reply.Set(std::move(got)); });
    return reply.Wait();
  };
  EXPECT_TRUE(FailsWith(pull(7999), "have 8,000 bytes", "expects 7,999"));
  EXPECT_TRUE(FailsWith(pull(kMaxMessageBytes + 1), "server 0", "over the limit"));
  EXPECT_EQ(Must(pull(8000)).size(), 8000U);
}

}  // namespace
}  // namespace parashard
