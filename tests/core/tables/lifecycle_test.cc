// Admission, shrink, spill, checkpoints and recovery together, beside a simple model.

#include <map>

#include "tests/support/cluster/fake_cluster.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

constexpr uint64_t kKeys = 9000;

// One table under SGD at rate 1 with admission by count, straight from the manual.
struct Model {
  struct Known {
    Counts counts;
    Day day = 0;
    std::optional<float> weight;
  };

  // The keys are distinct, and all of a row's gradients are the same.
  void Push(Key key, float gradient, Counts counts) {
    Known& known = entries[key];
    known.counts += counts;
    known.day = today;
    if (known.counts.shows >= admission_count || known.weight)
      known.weight = known.weight.value_or(0) - gradient;
  }

  uint64_t Shrink(const ShrinkRule& rule) {
    uint64_t deleted = 0;
    for (auto entry = entries.begin(); entry != entries.end();) {
      auto& [shows, clicks] = entry->second.counts;
      shows *= rule.decay;
      clicks *= rule.decay;
      const bool is_deleted = 0.1F * (shows - clicks) + clicks < rule.min_score ||
                              today - entry->second.day > static_cast<int>(rule.max_unseen_days);
      deleted += is_deleted && entry->second.weight ? 1 : 0;
      entry = is_deleted ? entries.erase(entry) : std::next(entry);
    }
    return deleted;
  }

  void Check(const std::map<Key, std::string>& stored, size_t dim) const {
    ASSERT_EQ(stored.size(), entries.size());
    for (const auto& [key, known] : entries) {
      const Entry& entry = AsEntry(stored.at(key));
      ASSERT_TRUE(entry.counts == known.counts && entry.day == known.day) << key;
      ASSERT_EQ(entry.kind == EntryKind::kRow, known.weight.has_value()) << key;
      if (known.weight) {
        ASSERT_TRUE(entry.values()[0] == *known.weight && entry.values()[dim - 1] == *known.weight)
            << key;
      }
    }
  }

  float admission_count = 3;
  Day today = 20'000;
  std::map<Key, Known> entries;
};

struct Scenario {
  uint16_t servers;
  int worker_threads;
  uint64_t memory;
  uint64_t seed;
};

// Does the same random things to a cluster and to the model. A second table, of Adam rows that are
// admitted by chance, must come out the same in every scenario.
class Workload {
 public:
  explicit Workload(const Scenario& scenario)
      : random_(scenario.seed),
        cluster_(scenario.servers, {},
                 {.worker_threads = scenario.worker_threads,
                  .allowed_folders = {scratch_.path()},
                  .storage = {.memory = scenario.memory, .dir = scratch_ / "state"},
                  .snapshot_after_bytes = 3 << 20,
                  .snapshot_after_sizes = 0}) {
    for (const TableSpec& spec : {plain_, adam_}) Must(client_.CreateTable(spec));
    Must(client_.SetDate(model_.today));
  }

  Contents Run() {
    for (int step = 0; step < 150 && !testing::Test::HasFailure(); ++step) {
      const uint64_t draw = random_.Below(100);
      if (draw < 62) {
        Train();
      } else if (draw < 70) {
        Must(client_.SetDate(++model_.today));
      } else if (draw < 77) {
        Shrink();
      } else if (draw < 90) {
        SaveWhileTraining();
      } else if (draw < 97) {
        cluster_.Restart(random_.Next() % cluster_.servers.size());
      } else if (saved_) {
        Must(Load(client_, folder_));
        model_ = *saved_;
      }
    }
    Contents full = ContentsOf(Save(client_, scratch_ / "full"));
    model_.Check(full["plain"], plain_.dim);
    EXPECT_TRUE(ContentsOf(Save(client_, folder_, /*delta=*/true)) == full);
    return full;
  }

  int deltas = 0;
  uint64_t deletions_in_deltas = 0;
  bool has_spilled = false;

 private:
  void Train() {
    std::vector<Key> keys = DrawKeys(random_, random_.Below(3000), 1 + random_.Below(kKeys));
    std::ranges::sort(keys);
    keys.erase(std::ranges::unique(keys).begin(), keys.end());
    if (random_.Below(2) == 0) {
      const std::vector<float> weights = Pulled(client_, plain_, keys);
      for (size_t i = 0; i < keys.size(); ++i) {
        const auto known = model_.entries.find(keys[i]);
        ASSERT_EQ(weights[i * plain_.dim],
                  known == model_.entries.end() ? 0 : known->second.weight.value_or(0));
      }
    }
    const float gradient = random_.Normal();
    std::vector<Counts> counts;
    for (const Key key : keys) {
      counts.push_back({1.0F + random_.Below(3), random_.Below(5) == 0 ? 1.0F : 0.0F});
      model_.Push(key, gradient, counts.back());
    }
    Must(client_.Push(TableKeys(plain_, keys),
                      std::vector<float>(keys.size() * plain_.dim, gradient), counts));
    Must(client_.Push(TableKeys(adam_, keys), DrawGradients(random_, keys.size() * adam_.dim),
                      counts));
    const TableInfo info = Must(client_.Describe())[1];
    has_spilled |= info.rows_in_memory < info.rows;
  }

  void Shrink() {
    const ShrinkRule rule{.decay = random_.Below(3) == 0 ? 0.9F : 1.0F,
                          .min_score = 0.15F * random_.Below(4),
                          .max_unseen_days = 5};
    EXPECT_EQ(Must(client_.Shrink("plain", rule)), model_.Shrink(rule));
    Must(client_.Shrink("adam", rule));
  }

  void SaveWhileTraining() {
    auto save = Must(PendingSave::Begin(client_, files_, folder_, /*delta=*/random_.Below(5) > 0));
    const Model at_snapshot = model_;
    Train();
    Train();
    // One that is never committed must not make the next delta miss anything.
    if (random_.Below(5) == 0) return;
    at_snapshot.Check(ContentsOf(Must(save->Commit({})))["plain"], plain_.dim);
    saved_ = at_snapshot;
    const CheckpointReader version = Must(CheckpointReader::Open(files_, folder_));
    deltas += version.depth() > 0 ? 1 : 0;
    for (const auto& part : version.manifest().parts) deletions_in_deltas += part->deletions;
    Must(PruneVersions(files_, folder_, 1));
  }

  const TableSpec plain_{
      .name = "plain", .dim = 200, .optimizer = {.lr = 1}, .admission = {.count = 3}};
  const TableSpec adam_{.name = "adam",
                        .dim = 20,
                        .optimizer = Optimizer::Default(OptimizerKind::kAdam),
                        .initializer = Initializer::Uniform(-1, 1, 0),
                        .admission = {.probability = 0.5}};
  const ScratchFolder scratch_;
  const std::string folder_ = scratch_ / "model";
  FaultyFiles files_;
  Random random_;
  FakeCluster cluster_;
  const std::unique_ptr<FakeCluster::Client> connection_ = cluster_.NewClient();
  TableClient& client_ = connection_->tables;
  Model model_;
  std::optional<Model> saved_;
};

class Lifecycle : public testing::TestWithParam<uint64_t> {};

TEST_P(Lifecycle, FollowsTheModelWhateverTheServersAndTheirMemory) {
  Workload in_memory({.servers = 3, .worker_threads = 0, .memory = 0, .seed = GetParam()});
  const Contents expected = in_memory.Run();
  for (const uint16_t servers : {1, 2}) {
    Workload spilling({.servers = servers,
                       .worker_threads = servers + 1,
                       .memory = 2500 << 10,
                       .seed = GetParam()});
    EXPECT_TRUE(spilling.Run() == expected);
    EXPECT_TRUE(spilling.has_spilled);
    EXPECT_GT(spilling.deltas, 2);
    EXPECT_GT(spilling.deletions_in_deltas, 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Lifecycle, testing::Range<uint64_t>(0, 2));

}  // namespace
}  // namespace parashard
