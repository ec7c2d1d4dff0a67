#include "worker/train/step_loop.h"

#include <cmath>

#include "table/values.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(Divergence, IsBlamedForValuesOutOfRangeAndForNothingElse) {
  const TableSpec spec{"t", 1, {.kind = OptimizerKind::kAdagrad, .lr = 1}};
  const std::vector<Key> keys = {7};
  const auto check = [&](const std::vector<float>& gradients) {
    return At("server 0", CheckValues(spec, ValueKind::kGradients, keys, gradients));
  };
  for (const float gradient : {NAN, INFINITY, 1e30F})
    EXPECT_TRUE(FailsWith(ExplainDivergence(check({gradient})), "training diverged", "key 7"));
  for (const absl::Status& other :
       {check({1, 2}), CheckCounts(spec, keys, std::vector<Counts>{{1, 2}}),
        Invalid("a table request is malformed")}) {
    ASSERT_FALSE(other.ok());
    EXPECT_EQ(ExplainDivergence(other), other);
  }
}

}  // namespace
}  // namespace parashard
