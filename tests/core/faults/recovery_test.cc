// What a server's folder brings back, and what it refuses.

#include <filesystem>
#include <future>

#include "absl/strings/match.h"
#include "checkpoint/format.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "communicator/communicator.h"
#include "coordinator/membership.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

namespace fs = std::filesystem;
using testing::Each;

const TableSpec kCounts{"counts", 100, {.lr = 1}};

class Recovery : public testing::Test {
 protected:
  Recovery() { Must(client_.CreateTable(kCounts)); }

  void AddOne(int times = 1) {
    for (int i = 0; i < times; ++i) Must(PushAll(client_, kCounts, keys_, -1));
  }

  bool AllAre(float total) {
    return std::ranges::count(Pulled(client_, kCounts, keys_), total) ==
           std::ssize(keys_) * kCounts.dim;
  }

  // Lets it finish its snapshots, which a new seed waits for.
  void StopServer() {
    Must(client_.servers().ChangeAll(TableRequest(proto::SetSeedT{.name = "counts"})));
    cluster_.servers[0].reset();
  }

  std::vector<std::string> StoredFiles() const {
    std::vector<std::string> paths;
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      const std::string path = entry.path();
      const bool is_live_spill = path.starts_with(folder_ + "/spill");
      // One partition stands for all.
      const bool is_wanted =
          !absl::StrContains(path, "/shards-") || absl::StrContains(path, "/shards-0128-");
      if (entry.is_regular_file() && entry.file_size() > 0 && !is_live_spill && is_wanted)
        paths.push_back(path);
    }
    return paths;
  }

  const std::vector<Key> keys_ = KeyRange(0, 5000);
  const ScratchFolder scratch_;
  PosixFileSystem files_;
  FakeCluster cluster_{
      1,
      {},
      {.worker_threads = 2, .storage = {2 << 20, scratch_.path()}, .snapshot_after_sizes = 0}};
  const std::string folder_ = cluster_.FolderOf(0);
  const std::unique_ptr<FakeCluster::Client> connection_ = cluster_.NewClient();
  TableClient& client_ = connection_->tables;
};

TEST_F(Recovery, SnapshotsKeepTheLogBounded) {
  for (int push = 0; push < 30; ++push) {
    AddOne();
    uint64_t log_bytes = 0;
    for (const auto& partition : fs::directory_iterator(folder_ + "/partitions-000001")) {
      for (const auto& entry : fs::directory_iterator(partition)) {
        std::error_code removed;
        const uint64_t size = entry.file_size(removed);
        if (entry.path().filename().string().starts_with("log-") && !removed) log_bytes += size;
      }
    }
    ASSERT_GT(log_bytes, 0U);
    // Twice the 4 MiB between snapshots, and the 2 MB push that goes beyond each.
    ASSERT_LT(log_bytes, 13U << 20);
  }
  cluster_.Restart(0);
  EXPECT_TRUE(AllAre(30));
}

TEST_F(Recovery, TheBudgetMayChangeFromOneStartToTheNext) {
  float total = 0;
  for (const uint64_t memory : {0, 64 << 20, 2 << 20, 0}) {
    AddOne(4);
    cluster_.options.storage.memory = memory;
    cluster_.Restart(0);
    EXPECT_TRUE(AllAre(total += 4));
  }
}

TEST_F(Recovery, TheRateAndTheDateAreStateToo) {
  TableSpec faster = kCounts;
  faster.optimizer.lr = 3;
  Must(client_.TuneTable(faster));
  Must(client_.SetDate(100));
  for (int round = 1; round <= 4; ++round) {
    cluster_.Restart(0);
    AddOne();
    EXPECT_TRUE(AllAre(3 * round));
  }
  Must(client_.SetDate(131));
  EXPECT_EQ(Must(client_.Shrink("counts", {.min_score = 0})), keys_.size());
}

TEST_F(Recovery, AShrinkThatAKillInterruptsDecaysAndDeletesEachRowOnce) {
  for (const uint64_t writes : {1, 5, 200, 1000}) {
    // The counts of a kept row go from 1 or 0 to 4, and then to 1 by the one decay of 0.25.
    const std::vector<Key> kept = KeyRange(0, 2000);
    for (int push = writes == 1 ? 0 : 1; push < 3; ++push)
      Must(PushAll(client_, kCounts, kept, -1));
    AddOne();
    std::promise<void> died;
    cluster_.processes[0]->files.DieAfter(writes, [&] {
      cluster_.processes[0]->frozen = true;
      died.set_value();
    });
    auto deleted = std::async([&] {
      return client_.Shrink("counts", {.decay = 0.25, .miss_weight = 1, .min_score = 0.9});
    });
    died.get_future().wait();
    cluster_.Restart(0);
    EXPECT_EQ(Must(deleted.get()), keys_.size() - kept.size());
    EXPECT_EQ(InfoOf(client_, kCounts).rows, kept.size());
  }
}

TEST_F(Recovery, ATableThatOnlySomeLogsHaveIsCreatedInAll) {
  const TableSpec late{"late", 8, {.lr = 1}};
  {
    const auto creator = cluster_.NewClient();
    Must(creator->tables.Connect());
    cluster_.processes[0]->files.DieAfter(3, [&] {
      cluster_.processes[0]->frozen = true;
      creator->cancellation.Cancel(absl::CancelledError("killed"));
    });
    EXPECT_TRUE(FailsWith(creator->tables.CreateTable(late), "killed"));
    creator->process.frozen = true;
    cluster_.Restart(0);
  }
  EXPECT_TRUE(FailsWith(client_.CreateTable({"late", 4}), "late", "dim"));
  Must(PushAll(client_, late, keys_, -1));
  cluster_.Restart(0);
  EXPECT_THAT(Pulled(client_, late, keys_), Each(1));
}

TEST_F(Recovery, EachDamagedOrMissingFileIsRefusedByName) {
  AddOne(4);
  StopServer();
  const std::vector<std::string> paths = StoredFiles();
  EXPECT_THAT(paths, testing::Contains(testing::EndsWith(".sst")));
  for (const std::string& path : paths) {
    const std::string whole = Must(files_.ReadFile(path));
    std::string altered = whole;
    altered[whole.size() / 2] ^= 1;
    for (const std::string& bytes : {altered, whole.substr(0, whole.size() - 1)}) {
      Must(files_.WriteFile(path, bytes));
      EXPECT_TRUE(FailsWith(cluster_.Start(0), folder_, fs::path(path).filename().string()))
          << path;
    }
    fs::remove(path);
    EXPECT_TRUE(FailsWith(cluster_.Start(0), path));
    Must(files_.WriteFile(path, whole));
  }
  Must(cluster_.Start(0));
  EXPECT_TRUE(AllAre(4));
}

TEST_F(Recovery, AMissingSnapshotOrANewerFormatIsRefused) {
  AddOne(4);
  StopServer();
  const std::string partition = folder_ + "/partitions-000001/shards-0384-0511";
  const std::string snapshot = NumberedName(
      partition + "/snapshot-", NumbersAmong(Must(files_.List(partition)), "snapshot-").at(0));
  fs::remove_all(snapshot);
  EXPECT_TRUE(FailsWith(cluster_.Start(0), snapshot, "missing"));
  fs::remove_all(partition);
  EXPECT_TRUE(FailsWith(cluster_.Start(0), partition));
  std::string metadata = Must(files_.ReadFile(folder_ + "/server"));
  metadata[8] = 3;
  Must(files_.WriteFile(folder_ + "/server", metadata));
  EXPECT_TRUE(FailsWith(cluster_.Start(0), folder_ + "/server", "newer release"));
}

TEST_F(Recovery, AFolderServesOneServerAndIsNotMistakenForAnother) {
  const auto start = [&](const StorageSettings& storage) {
    return Server::Start(cluster_.world.NewProcess().runtime, {"host", 2}, {.storage = storage})
        .status();
  };
  EXPECT_TRUE(FailsWith(start({.dir = folder_}), "another server is using " + folder_));
  StopServer();
  EXPECT_TRUE(FailsWith(start({.dir = folder_, .durability = Durability::kNone}), "would ignore"));
  const std::string own = scratch_.Write("home/spill/notes.txt", "mine");
  EXPECT_TRUE(FailsWith(start({.dir = scratch_ / "home"}), "empty folder"));
  EXPECT_TRUE(fs::exists(own));
}

TEST_F(Recovery, ClientsFailLoudlyIfAcknowledgedChangesAreGone) {
  Must(PushAll(client_, kCounts, {1}, -1));
  cluster_.Kill(0);
  fs::copy(folder_, scratch_ / "older", fs::copy_options::recursive);
  Must(cluster_.Start(0));
  Must(PushAll(client_, kCounts, {1}, -1));
  cluster_.Kill(0);
  fs::remove_all(folder_);
  fs::rename(scratch_ / "older", folder_);
  Must(cluster_.Start(0));
  EXPECT_TRUE(FailsWith(PushAll(client_, kCounts, {1}, -1), "server 0",
                        "lost changes that it acknowledged"));
}

TEST_F(Recovery, ClientsFailLoudlyIfTheFolderIsGone) {
  cluster_.Kill(0);
  fs::remove_all(folder_);
  Must(cluster_.Start(0));
  EXPECT_TRUE(FailsWith(PushAll(client_, kCounts, {1}, -1), "server 0", "was restarted"));
}

TEST_F(Recovery, AServerWithAFullDiskTellsWhyAndIsWaitedForUntilTheRecoveryTimeout) {
  cluster_.world.timeouts.start = Seconds(100);
  const auto short_timeout = cluster_.NewClient();
  Must(short_timeout->tables.Connect());
  cluster_.processes[0]->files.FillAfter(0);
  auto pushed = std::async([&] { AddOne(); });
  EXPECT_TRUE(FailsWith(PushAll(short_timeout->tables, kCounts, {9999}, -1), "server 0",
                        "did not come back within 100 s", "No space"));
  cluster_.Restart(0);
  pushed.get();
  EXPECT_TRUE(AllAre(1));
}

TEST_F(Recovery, BarriersAndStepsGoOnWhileServer0IsKilled) {
  constexpr int kSteps = 60;
  std::atomic<int> done = 0;
  const std::jthread killer([&](const std::stop_token& stop) {
    for (int kills = 0; !stop.stop_requested(); cluster_.world.Elapse(Seconds(0.1))) {
      if (done < 4 * (kills + 1) || done > kSteps - 4) continue;
      cluster_.Restart(0);
      ++kills;
    }
  });
  InParallel(3, [&](uint32_t rank) {
    const auto client = cluster_.NewClient();
    Membership job(client->process.runtime,
                   {.rank = rank, .trainer_count = 3, .servers = cluster_.endpoints},
                   client->cancellation);
    Must(job.Join());
    const auto parameters = Must(Communicator::Start(
        client->tables, {kCounts}, {.group = StepGroup{1, rank, 3, /*sync=*/true}}));
    for (int step = 0; step < kSteps; ++step) {
      const auto keys = std::make_shared<BatchKeys>(BatchKeys{KeyRange(0, 200)});
      Must(parameters->Request(keys, step));
      const BatchRows rows = Must(parameters->Take(nullptr));
      EXPECT_EQ(std::ranges::count(rows[0], 3 * step), std::ssize(rows[0]));
      Must(parameters->Update({keys, {std::vector<float>(rows[0].size(), -1)}}, nullptr));
      EXPECT_THAT(Must(job.Sum("add", std::vector<double>{1.0 * step})), Each(3 * step));
      if (rank == 0) ++done;
    }
    Must(parameters->Finish());
    return job.Leave(absl::OkStatus());
  });
  cluster_.world.AwaitLog("was restarted, and has recovered");
}

}  // namespace
}  // namespace parashard
