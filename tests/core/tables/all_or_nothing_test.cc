// A call that one server would refuse is applied by none.

#include "communicator/client/gpu_pass_client.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

TEST(AllOrNothing, ATableThatExceedsOneServersLimitIsCreatedOnNone) {
  FakeCluster cluster(2);
  cluster.options.max_tables = 0;
  cluster.Restart(1);
  const auto client = cluster.NewClient();
  EXPECT_TRUE(FailsWith(client->tables.CreateTable({"t", 1}), "server 1", "at most"));
  EXPECT_TRUE(Must(client->tables.Describe()).empty());
}

TEST(AllOrNothing, OfClientsThatCreateOneNameDifferentlyExactlyOneSucceeds) {
  FakeCluster cluster(4);
  const std::array clients = {cluster.NewClient(), cluster.NewClient()};
  for (int round = 0; round < 200; ++round) {
    const std::vector<absl::Status> created = InParallel(2, [&](uint32_t rank) {
      return clients[rank]->tables.CreateTable({absl::StrCat("t", round), rank + 1});
    });
    ASSERT_NE(created[0].ok(), created[1].ok()) << created[0];
  }
}

TEST(AllOrNothing, APushThatHasOneKeyOfALeasedTableChangesNoOtherTable) {
  FakeCluster cluster(3);
  const auto client = cluster.NewClient();
  const auto holder = cluster.NewClient();
  const TableSpec leased{"leased", 1};
  const TableSpec other{"other", 1};
  for (const TableSpec& spec : {leased, other}) Must(client->tables.CreateTable(spec));
  GpuPassClient pass(holder->tables, 1);
  Must(pass.Lease({&leased, 1}, nullptr));
  const std::vector<float> ones(100, 1);
  const std::array batches = {
      TableGradients{TableKeys(leased, KeyRange(0, 1)), std::span(ones).first(1)},
      TableGradients{TableKeys(other, KeyRange(0, 100)), ones}};
  EXPECT_TRUE(FailsWith(Must(client->tables.StartPush(batches, {}))->Wait(), "leased"));
  EXPECT_EQ(InfoOf(client->tables, other).rows, 0U);
}

}  // namespace
}  // namespace parashard
