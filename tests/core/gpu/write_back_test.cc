// Fetching rows and writing them back leaves the servers as pushing the same steps does.

#include <deque>
#include <future>

#include "communicator/client/gpu_pass_client.h"
#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/gpu/held_rows.h"
#include "tests/support/in_parallel.h"

namespace parashard {
namespace {

struct Setting {
  const char* name;
  uint16_t servers;
  uint64_t memory = 0;
  Faults faults;
  bool restarts = false;
};

// Gives two clusters the same steps: one by pushes, and one by the passes of two trainers.
class PassesAndPushes : public testing::TestWithParam<Setting> {
 protected:
  static constexpr uint32_t kTrainers = 2;

  PassesAndPushes() {
    for (uint32_t rank = 0; rank < kTrainers; ++rank) {
      trainers_.push_back(cluster_.NewClient({.frame_bytes = 32 << 10}));
    }
    OnBoth([&](TableClient& client) {
      for (const TableSpec& spec : specs_) Must(client.CreateTable(spec));
    });
  }

  TableClient& passer() { return trainers_[0]->tables; }

  void OnBoth(const std::function<void(TableClient&)>& act) {
    act(pusher_->tables);
    act(passer());
  }

  void MayRestart() {
    if (GetParam().restarts) cluster_.Restart(random_.Below(GetParam().servers));
  }

  // A third of the keys take no part in each step, so some never change.
  void Step(HeldRows& held) {
    const size_t dim = held.spec.dim;
    const std::vector<float> drawn = DrawGradients(random_, held.keys.size() * dim);
    std::vector<Key> keys;
    std::vector<float> gradients;
    std::vector<Counts> counts;
    for (size_t i = 0; i < held.keys.size(); ++i) {
      if (random_.Below(3) == 0) continue;
      keys.push_back(held.keys[i]);
      gradients.insert(gradients.end(), &drawn[i * dim], &drawn[i * dim] + dim);
      counts.push_back(held.spec.is_dense()
                           ? kOneShow
                           : Counts{1.0F + random_.Below(2), 1.0F * random_.Below(2)});
      held.Step(i, &drawn[i * dim], counts.back());
    }
    Must(pusher_->tables.Push(TableKeys(held.spec, keys), gradients, counts));
  }

  void RunPass(uint64_t id) {
    std::deque<GpuPassClient> passes;
    std::vector<std::vector<HeldRows>> held(kTrainers);
    for (const auto& trainer : trainers_) passes.emplace_back(trainer->tables, id);
    for (const TableSpec& spec : specs_) {
      const auto keys = spec.is_dense() ? spec.DenseKeys() : DrawKeys(random_, 5000, 9000);
      for (uint32_t rank = 0; rank < kTrainers; ++rank) {
        std::vector<Key> own = keys;
        std::erase_if(own, [&](Key key) { return key % kTrainers != rank; });
        held[rank].emplace_back(spec, own);
      }
    }
    const auto for_all = [&](auto act) {
      const auto results = InParallel(kTrainers, [&](uint32_t rank) {
        for (HeldRows& table : held[rank]) PS_RETURN_IF_ERROR((table.*act)(passes[rank]));
        return absl::OkStatus();
      });
      for (const absl::Status& result : results) Must(result);
    };
    Must(passes[0].Lease(specs_, nullptr));
    MayRestart();
    for_all(&HeldRows::Fetch);
    for (int step = 0; step < 2; ++step) {
      for (auto& tables : held) {
        for (HeldRows& table : tables) Step(table);
      }
    }
    for (const auto& tables : held) {
      const HeldRows& first = tables[0];
      expected_.fetched_rows += first.keys.size();
      for (size_t i = 0; i < first.keys.size(); ++i) {
        expected_.written_back_rows += first.Tail(i).has_changed == 1 ? 1 : 0;
      }
    }
    Must(passes[0].BeginWriteBack());
    auto written = std::async(std::launch::async, [&] { for_all(&HeldRows::WriteBack); });
    cluster_.world.Elapse(Seconds(1));
    MayRestart();
    written.get();
    Must(passes[0].End());
    MayRestart();
  }

  const std::vector<TableSpec> specs_ = {
      {.name = "wide",
       .dim = 67,
       .optimizer = Optimizer::Default(OptimizerKind::kAdam),
       .initializer = Initializer::Uniform(-1, 1, 7),
       .admission = {.count = 2, .probability = 0.7}},
      {.name = "ftrl",
       .dim = 3,
       .optimizer = Optimizer::Default(OptimizerKind::kFtrl),
       .initializer = Initializer::Normal(0, 1, 8)},
      TableSpec::Dense("dense", 3000, Optimizer::Default(OptimizerKind::kPaddleStdAdagrad))};
  const ScratchFolder scratch_;
  Random random_{1};
  Traffic expected_;  // Of the first table.
  FakeCluster reference_{1, {}, {.allowed_folders = {scratch_.path()}}};
  FakeCluster cluster_{GetParam().servers,
                       GetParam().faults,
                       {.worker_threads = 2,
                        .allowed_folders = {scratch_.path()},
                        .storage = {GetParam().memory, scratch_ / "servers"},
                        .snapshot_after_sizes = 0}};
  const std::unique_ptr<FakeCluster::Client> pusher_ = reference_.NewClient();
  std::vector<std::unique_ptr<FakeCluster::Client>> trainers_;
};

TEST_P(PassesAndPushes, LeaveTheSameBits) {
  for (int pass = 1; pass <= 4; ++pass) {
    OnBoth([&](TableClient& client) { Must(client.SetDate(100 + pass)); });
    RunPass(pass);
    if (pass == 3) {
      const ShrinkRule rule{.decay = 1, .min_score = 0, .max_unseen_days = 1};
      const uint64_t deleted = Must(pusher_->tables.Shrink("wide", rule));
      EXPECT_GT(deleted, 0U);
      EXPECT_EQ(Must(passer().Shrink("wide", rule)), deleted);
    }
    const std::string version = Save(passer(), scratch_ / "passes", /*delta=*/true);
    ASSERT_TRUE(ContentsOf(version) == ContentsOf(Save(pusher_->tables, scratch_ / "pushes")))
        << "after pass " << pass;
    PosixFileSystem files;
    EXPECT_EQ(Must(CheckpointReader::Open(files, version)).manifest().parent != 0, pass > 1);
  }
  const TableInfo info = InfoOf(passer(), specs_[0]);
  EXPECT_GT(info.candidates, 0U);
  EXPECT_EQ(info.candidates, InfoOf(pusher_->tables, specs_[0]).candidates);
  EXPECT_EQ(info.rows_in_memory < info.rows, GetParam().memory > 0);
  EXPECT_EQ(cluster_.world.faults_injected() > 0, GetParam().faults.drop > 0);
  if (GetParam().restarts) return;
  EXPECT_EQ(info.traffic.written_back_rows, expected_.written_back_rows);
  if (GetParam().faults.drop == 0) {
    EXPECT_EQ(info.traffic, expected_);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Settings, PassesAndPushes,
    testing::Values(Setting{"InMemory", 3}, Setting{"Spilling", 1, 4 << 20},
                    Setting{"FaultyNetwork", 2, 0, {.drop = 0.05, .repeat = 0.2, .delay = 0.2}},
                    Setting{"Restarting", 2, 4 << 20, {}, /*restarts=*/true}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace parashard
