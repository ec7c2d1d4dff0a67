// Linked with each target. A seed that the product refuses would keep its fuzzer from the code
// behind the checks.

#include "tests/fuzz/target.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(Seeds, AreTakenWholeAndRefusedWhenTheirFramesAreCut) {
  const std::vector<Script> seeds = Seeds();
  ASSERT_FALSE(seeds.empty());
  for (size_t i = 0; i < seeds.size(); ++i) {
    Script script = DecodeScript(EncodeScript(seeds[i]));
    EXPECT_EQ(Play(script), absl::OkStatus()) << "seed " << i;
    for (Step& step : script) {
      for (std::string& frame : step.frames) frame.resize(frame.size() / 2);
    }
    EXPECT_NE(Play(script), absl::OkStatus()) << "seed " << i;
  }
}

}  // namespace
}  // namespace parashard
