#include "worker/checkpointing/schedule.h"

#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(StepsToNextSafepoint, FillsASecondButGrowsStepwise) {
  EXPECT_EQ(StepsToNextSafepoint(100, 100, Seconds(0.5), 2), 200U);
  EXPECT_EQ(StepsToNextSafepoint(100, 100, Seconds(0), 2), 800U);
  EXPECT_EQ(StepsToNextSafepoint(100, 100, Seconds(1000), 2), 1U);
  EXPECT_EQ(StepsToNextSafepoint(100, 0, Seconds(0.1), 2), 100U);
  EXPECT_EQ(StepsToNextSafepoint(100, 100, Seconds(1), 1000), 500U);
}

TEST(IsSaveDue, WaitsForTheIntervalAndForTwentyTimesTheLastSave) {
  EXPECT_FALSE(IsSaveDue(Seconds(300), Seconds(299), Seconds(1)));
  EXPECT_TRUE(IsSaveDue(Seconds(300), Seconds(300), Seconds(1)));
  EXPECT_FALSE(IsSaveDue(Seconds(300), Seconds(1199), Seconds(60)));
  EXPECT_TRUE(IsSaveDue(Seconds(300), Seconds(1200), Seconds(60)));
  EXPECT_FALSE(IsSaveDue(Seconds(0), Seconds(1e9), Seconds(0)));
}

}  // namespace
}  // namespace parashard
