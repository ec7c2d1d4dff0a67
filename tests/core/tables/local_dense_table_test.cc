// A trainer's own copy of a dense table, against the servers' steps on another.

#include "communicator/local_dense_table.h"

#include <cmath>

#include "common/random.h"
#include "communicator/client/gpu_pass_client.h"
#include "table/whole_row.h"
#include "tests/support/cluster/fake_cluster.h"

namespace parashard {
namespace {

class LocalDense : public testing::Test {
 protected:
  // Enough rows for two tasks, and the last of them partly filled.
  static TableSpec SpecOf(std::string name) {
    return TableSpec::Dense(std::move(name), 33500, Optimizer::Default(OptimizerKind::kAdam));
  }

  LocalDense() {
    const std::vector<float> first = Draw();
    for (const TableSpec* spec : {&cached_, &pushed_}) {
      Must(tables_.CreateTable(*spec));
      Must(tables_.Insert(*spec, keys_, first, OnConflict::kOverwrite));
    }
  }

  std::vector<float> Draw() {
    std::vector<float> values(keys_.size() * TableSpec::kDenseRowSize);
    std::ranges::generate(values, [&] { return random_.Uniform() - 0.5; });
    return values;
  }

  std::vector<float> WholeRowsOf(const TableSpec& spec) {
    std::vector<Key> keys = keys_;
    std::ranges::sort(keys, {}, Mix);
    std::vector<float> rows(keys.size() * WholeRowSize(spec.row_size()));
    Must(GpuPassClient(tables_, 0).Fetch(spec, keys, rows, nullptr));
    return rows;
  }

  FakeCluster cluster_{2, {.drop = 0.1, .repeat = 0.1, .delay = 0.2}};
  const std::unique_ptr<FakeCluster::Client> client_ = cluster_.NewClient();
  TableClient& tables_ = client_->tables;
  const TableSpec cached_ = SpecOf("cached");
  const TableSpec pushed_ = SpecOf("pushed");
  const std::vector<Key> keys_ = cached_.DenseKeys();
  Random random_{0};
  ThreadPool pool_{3};
};

TEST_F(LocalDense, LeavesTheWeightsStateAndCountsThatPushesWould) {
  LocalDenseTable local(tables_, cached_);
  for (int interval = 0; interval < 2; ++interval) {
    const std::vector<float> before = WholeRowsOf(cached_);
    std::vector<float> weights = Must(local.Fetch(nullptr));
    for (const uint32_t samples : {7, 0, 3}) {
      const std::vector<float> gradients = Draw();
      Must(local.Step(gradients, samples, pool_, weights));
      const TableGradients batch{TableKeys(pushed_, keys_), gradients, /*averaged=*/true};
      Must(Must(tables_.StartPush({&batch, 1}, {.samples = samples}))->Wait());
      std::vector<float> expected(weights.size());
      Must(tables_.Pull(batch.keys, OnMissing::kZeros, expected));
      ASSERT_TRUE(weights == expected);
    }
    EXPECT_TRUE(WholeRowsOf(cached_) == before);
    Must(local.WriteBack());
    ASSERT_TRUE(WholeRowsOf(cached_) == WholeRowsOf(pushed_));
  }
}

TEST_F(LocalDense, RefusesAGradientThatIsNotFiniteAsAPushDoes) {
  LocalDenseTable local(tables_, cached_);
  std::vector<float> weights = Must(local.Fetch(nullptr));
  std::vector<float> gradients = Draw();
  gradients[33000] = std::nanf("");
  const absl::Status stepped = local.Step(gradients, 1, pool_, weights);
  EXPECT_TRUE(FailsWith(stepped, "element 33000", "NaN"));
  EXPECT_TRUE(absl::IsOutOfRange(stepped));
}

}  // namespace
}  // namespace parashard
