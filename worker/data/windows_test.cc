#include "worker/data/windows.h"

#include "tests/support/matchers.h"

namespace parashard {
namespace {

LabelMoments Clicks(double count, double rate) {
  return {count, count, rate, count * rate * (1 - rate)};
}

TEST(AreFarApart, TellsSortedClicksFromDriftAndChance) {
  EXPECT_TRUE(AreFarApart(Loss::kLogistic, Clicks(1e6, 0.002), Clicks(1e6, 0)));
  EXPECT_TRUE(AreFarApart(Loss::kLogistic, Clicks(1e6, 0), Clicks(1e3, 1)));
  EXPECT_FALSE(AreFarApart(Loss::kLogistic, Clicks(1e6, 0.02), Clicks(1e6, 0.01)));
  EXPECT_FALSE(AreFarApart(Loss::kLogistic, Clicks(1e6, 0.002), Clicks(300, 0)));
  EXPECT_FALSE(AreFarApart(Loss::kLogistic, {}, Clicks(1e6, 0.5)));
}

TEST(AreFarApart, MeasuresRegressionLabelsByTheirDeviation) {
  const LabelMoments rents{1e6, 1e6, 3000, 1e6 * 100 * 100};
  LabelMoments later = rents;
  later.mean = 3050;
  EXPECT_FALSE(AreFarApart(Loss::kSquared, rents, later));
  later.mean = 3300;
  EXPECT_TRUE(AreFarApart(Loss::kSquared, rents, later));
}

}  // namespace
}  // namespace parashard
