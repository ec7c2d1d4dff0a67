#include "table/lifecycle/uniform.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "common/random.h"
#include "hwy/targets.h"

namespace parashard {
namespace {

TEST(FillUniform, GivesTheGeneratorsDrawsOnEveryInstructionSet) {
  for (const int64_t target : {hwy::SupportedTargets(), int64_t{HWY_SSE2}}) {
    hwy::SetSupportedTargetsForTest(target);
    for (size_t count = 0; count < 70; ++count) {
      Random random(~count);
      std::vector<float> expected(count);
      std::ranges::generate(expected, [&] { return -0.25 + 1.75 * random.Uniform(); });
      std::vector<float> values(count);
      FillUniform(~count, -0.25, 1.5, values);
      EXPECT_EQ(values, expected);
    }
  }
}

}  // namespace
}  // namespace parashard
