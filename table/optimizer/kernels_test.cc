#include <cmath>
#include <limits>
#include <vector>

#include "common/random.h"
#include "hwy/targets.h"
#include "table/table.h"
#include "table/values.h"
#include "tests/support/matchers.h"
#include "tests/support/reference_row.h"

namespace parashard {
namespace {

// Steps some of three rows at a time, checking them against the reference. Gives all their bits.
std::vector<float> Train(const Optimizer& optimizer, uint32_t dim) {
  Table table({"t", dim, optimizer, Initializer::Uniform(-1, 1, 0)});
  const std::vector<Key> all = {0, 1, 2};
  std::vector<float> weights(dim);
  std::vector<ReferenceRow> expected;
  for (const Key key : all) {
    table.Pull({&key, 1}, OnMissing::kInitialValue, weights);
    expected.push_back({optimizer, {weights.begin(), weights.end()}});
  }
  Random random(dim);
  for (size_t step = 0; step < 40; ++step) {
    const auto keys = std::span(all).last(1 + step % 3);
    std::vector<float> gradients;
    for (const Key key : keys) {
      std::vector<double> row(dim);
      for (double& g : row) g = gradients.emplace_back(random.Normal()) / 2.0;
      expected[key].Step(row);
    }
    table.Push(keys, {gradients, 0.5});
  }
  std::vector<float> rows;
  for (const Key key : all) {
    std::copy_n(table.Find(key)->values(), table.spec().row_size(), std::back_inserter(rows));
    for (size_t k = 0; k < dim; ++k) {
      EXPECT_NEAR(rows[key * table.spec().row_size() + k], expected[key].w[k], 2e-5)
          << "dim " << dim;
    }
  }
  return rows;
}

class Rule : public testing::TestWithParam<int> {};

TEST_P(Rule, FollowsItsFormulaWithTheSameBitsOnEveryInstructionSet) {
  const Optimizer optimizer = WithEverySetting(static_cast<OptimizerKind>(GetParam()));
  const int64_t supported = hwy::SupportedTargets();
  for (const uint32_t dim : {1, 3, 4, 9, 16, 17, 70}) {
    const std::vector<float> best = Train(optimizer, dim);
    for (const int64_t target : {HWY_SSE2, HWY_AVX2}) {
      if ((supported & target) == 0) continue;
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(Train(optimizer, dim), best) << hwy::TargetName(target);
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Rule, testing::Range<int>(0, std::size(kOptimizerNames)),
                         [](const auto& info) { return std::string(kOptimizerNames[info.param]); });

TEST(Rules, FtrlKeepsAnInitialValueThatNoGradientMoves) {
  Table table({"t", 1, WithEverySetting(OptimizerKind::kFtrl), Initializer::Uniform(0.5, 0.5, 0)});
  const std::vector<Key> keys = {0};
  std::vector<float> values = {0};
  table.Push(keys, {values});
  table.Pull(keys, OnMissing::kZeros, values);
  EXPECT_FLOAT_EQ(values[0], 0.5);
}

TEST(Rules, DecayingStateNeverLingersAmongTheDenormals) {
  Table table({"t", 1, Optimizer::Default(OptimizerKind::kAdam)});
  const std::vector<Key> keys = {0};
  for (int step = 0; step < 2000; ++step)
    table.Push(keys, {std::vector<float>{step == 0 ? 1.0F : 0.0F}});
  EXPECT_NE(std::fpclassify(table.Find(0)->values()[1]), FP_SUBNORMAL);
}

TEST(CheckValues, NamesTheFirstBadValueWhereverItIs) {
  const TableSpec spec{"items", 21, Optimizer::Default(OptimizerKind::kAdagrad)};
  const std::vector<Key> keys = {10, 11, 12, 13, 14, 15, 16};
  for (size_t at = 0; at < 147; ++at) {
    for (const auto& [bad, word] : {std::pair{std::nanf(""), "NaN"},
                                    {-std::nanf(""), "NaN"},
                                    {-std::numeric_limits<float>::infinity(), "-inf"},
                                    {1e30F, "overflow"}}) {
      std::vector<float> values(147, 1);
      values[at] = bad;
      EXPECT_TRUE(FailsWith(CheckValues(spec, ValueKind::kGradients, keys, values), "items",
                            absl::StrCat("key ", 10 + at / 21, ", column ", at % 21), word));
    }
  }
  Must(CheckValues(spec, ValueKind::kWeights, keys, std::vector<float>(147, 1e30F)));
  EXPECT_TRUE(FailsWith(CheckValues(spec, ValueKind::kGradients, keys, std::vector<float>(146)),
                        "needs 147 gradients, not 146"));
}

}  // namespace
}  // namespace parashard
