// `parashard serve` in processes of its own, under a budget and under SIGKILL.

#include <atomic>
#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "communicator/transport/zmq/zmq_network.h"
#include "tests/support/cluster/server_process.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/fakes.h"

namespace parashard {
namespace {

constexpr uint64_t kBudget = 16 << 20;

class Processes : public testing::Test {
 protected:
  struct Client {
    Client(const Runtime& runtime, const std::vector<Endpoint>& servers)
        : tables(runtime, servers, cancellation) {}

    Cancellation cancellation;
    TableClient tables;
  };

  ServerProcess StartWithBudget(const std::string& name) const {
    return {scratch_.path(), {"--dir", scratch_ / name, "--memory", absl::StrCat(kBudget)}};
  }

  bool IsTakingSnapshot(const std::string& name) {
    std::error_code removed;
    for (std::filesystem::recursive_directory_iterator entry(scratch_ / name, removed), end;
         entry != end; entry.increment(removed)) {
      const std::string file = entry->path().filename();
      if (file.starts_with("snapshot-") && file.ends_with(".partial")) return true;
    }
    return false;
  }

  const ScratchFolder scratch_;
  SteadyClock clock_;
  PosixFileSystem files_;
  const std::unique_ptr<Network> network_ = Must(StartZmqNetwork({kSecret}));
  const Runtime runtime_{
      *network_, clock_, files_, {.peer = Seconds(2), .start = Seconds(120)}, [](std::string_view) {
      }};
};

TEST_F(Processes, EveryTotalIsExactAfter50KillsAndAdamRowsComeBackBitForBit) {
  constexpr uint64_t kKeys = 60'000;
  const TableSpec counts{"counts", 128, {.lr = 1}};
  const TableSpec adam{"adam", 16, Optimizer::Default(OptimizerKind::kAdam),
                       Initializer::Normal(0, 1, 0)};
  std::array servers = {StartWithBudget("0"), StartWithBudget("1")};
  const std::vector<Endpoint> endpoints = {servers[0].endpoint(), servers[1].endpoint()};
  Client observer(runtime_, endpoints);
  for (const TableSpec& spec : {counts, adam}) Must(observer.tables.CreateTable(spec));

  std::atomic<bool> is_over = false;
  std::atomic<uint64_t> pushes = 0;
  const auto train = [&](uint64_t seed) {
    Client client(runtime_, endpoints);
    Random random(seed);
    std::vector<int> sent(kKeys);
    for (; !is_over; ++pushes) {
      const std::vector<Key> keys = DrawKeys(random, 3000, kKeys);
      for (const Key key : keys) ++sent[key];
      const std::vector<float> ones(keys.size() * counts.dim, -1);
      const std::vector<float> gradients = DrawGradients(random, keys.size() * adam.dim);
      const std::array batches = {TableGradients{TableKeys(counts, keys), ones},
                                  TableGradients{TableKeys(adam, keys), gradients}};
      const absl::Status pushed = Must(client.tables.StartPush(batches, {}))->Wait();
      EXPECT_TRUE(pushed.ok()) << pushed;
      if (!pushed.ok()) is_over = true;
    }
    return sent;
  };
  std::array trainers = {std::async(train, 1), std::async(train, 2), std::async(train, 3)};

  Random random(0);
  int in_recovery = 0;
  for (int kill = 0; kill < 50 && !is_over; ++kill) {
    const size_t victim = random.Below(2);
    const uint64_t due = pushes + 1 + random.Below(4);
    if (kill % 5 < 4) WaitUntil([&] { return pushes >= due || is_over; });
    if (kill % 5 == 3) WaitUntil([&] { return IsTakingSnapshot(absl::StrCat(victim)) || is_over; });
    if (kill % 5 == 4) servers[victim].Restart();
    std::this_thread::sleep_for(Seconds(random.Uniform() * (kill % 5 == 4 ? 0.1 : 0.01)));
    in_recovery += servers[victim].has_recovered() ? 0 : 1;
    servers[victim].Restart();
  }
  is_over = true;
  EXPECT_GT(in_recovery, 0);

  std::vector<int> totals(kKeys);
  for (auto& trainer : trainers)
    std::ranges::transform(totals, trainer.get(), totals.begin(), std::plus());
  const Contents before = ContentsOf(Save(observer.tables, scratch_ / "model"));
  ASSERT_EQ(before.at("counts").size(), kKeys - std::ranges::count(totals, 0));
  for (const auto& [key, bytes] : before.at("counts")) {
    const Entry& row = AsEntry(bytes);
    ASSERT_TRUE(row.values()[0] == totals[key] && row.values()[counts.dim - 1] == totals[key] &&
                row.counts.shows == totals[key])
        << key;
  }
  const TableInfo info = Must(observer.tables.Describe())[1];
  EXPECT_LT(info.rows_in_memory, info.rows);
  for (ServerProcess& server : servers) server.Restart();
  EXPECT_TRUE(ContentsOf(Save(observer.tables, scratch_ / "model")) == before);
}

TEST_F(Processes, ATableTenTimesItsBudgetEqualsOneInMemoryAndStaysWithinIt) {
  const TableSpec spec{"adam", 16, Optimizer::Default(OptimizerKind::kAdam),
                       Initializer::Uniform(-1, 1, 0)};
  const uint64_t rows = 10 * kBudget / (sizeof(Key) + spec.row_size() * sizeof(float));
  constexpr size_t kBatch = 16'384;
  ServerProcess spilling = StartWithBudget("state");
  const ServerProcess unlimited(scratch_.path(), {});
  std::vector<std::string> parts;
  std::vector<uint64_t> pulled;
  for (const Endpoint& endpoint : {spilling.endpoint(), unlimited.endpoint()}) {
    Client client(runtime_, {endpoint});
    Must(client.tables.CreateTable(spec));
    Random random(0);
    uint64_t& digest = pulled.emplace_back();
    const auto step = [&](const std::vector<Key>& keys) {
      digest = HashBytes(Buffer::CopyOf<float>(Pulled(client.tables, spec, keys)).view(), digest);
      Must(
          client.tables.Push(TableKeys(spec, keys), DrawGradients(random, keys.size() * spec.dim)));
    };
    for (Key first = 0; first < rows; first += kBatch) step(KeyRange(first, kBatch));
    auto save = Must(PendingSave::Begin(client.tables, files_, scratch_ / "model", false));
    for (int i = 0; i < 20; ++i) step(DrawKeys(random, kBatch, rows));
    Must(save->Commit({}));
    Must(Load(client.tables, scratch_ / "model"));
    for (int i = 0; i < 20; ++i) step(DrawKeys(random, kBatch, rows));
    Must(client.tables.Shrink("adam", {.min_score = 0}));
    const auto saved =
        Must(CheckpointReader::Open(files_, Save(client.tables, scratch_ / "model")));
    std::string& bytes = parts.emplace_back();
    for (const auto& part : saved.manifest().parts)
      bytes += Must(files_.ReadFile(saved.folder() + "/" + part->file));
  }
  EXPECT_GT(parts[0].size(), 10 * kBudget);
  EXPECT_TRUE(parts[0] == parts[1]);
  EXPECT_EQ(pulled[0], pulled[1]);
  if (!kMeasuresMemory) return;
  EXPECT_GT(unlimited.PeakBytes(), 10 * kBudget);
  EXPECT_LT(spilling.PeakBytes(), kBudget + (64 << 20));
}

}  // namespace
}  // namespace parashard
