#include "worker/checkpointing/stragglers.h"

#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using Interval = std::vector<Stragglers::Work>;

const Interval kOneIsSlow = {{900, Seconds(0.3), Seconds(1)}, {900, Seconds(0.9), Seconds(1)}};

TEST(Stragglers, AddsUpWhatASlowTrainerCosts) {
  Stragglers stragglers({1, 1});
  stragglers.Add(kOneIsSlow);
  stragglers.Add(kOneIsSlow);
  EXPECT_DOUBLE_EQ(stragglers.lost().count(), 0.9);
  EXPECT_THAT(stragglers.speeds(), ElementsAre(DoubleEq(1.5), DoubleEq(0.5)));
}

TEST(Stragglers, ForgetsAHiccup) {
  Stragglers stragglers({1, 1});
  stragglers.Add(kOneIsSlow);
  stragglers.Add(Interval{{900, Seconds(0.8), Seconds(1)}, {900, Seconds(0.9), Seconds(1)}});
  EXPECT_EQ(stragglers.lost(), Seconds(0));
}

TEST(Stragglers, IgnoresASlowTrainerThatAlreadyHasLessWork) {
  Stragglers stragglers({1.5, 0.5});
  stragglers.Add(Interval{{2700, Seconds(0.9), Seconds(1)}, {900, Seconds(0.9), Seconds(1)}});
  EXPECT_EQ(stragglers.lost(), Seconds(0));
}

TEST(Stragglers, IgnoresTheTrainersWhileTheServersSetThePace) {
  Stragglers stragglers({1, 1});
  stragglers.Add(Interval{{900, Seconds(0.03), Seconds(1)}, {900, Seconds(0.09), Seconds(1)}});
  EXPECT_EQ(stragglers.lost(), Seconds(0));
}

}  // namespace
}  // namespace parashard
