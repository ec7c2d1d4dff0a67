#include "worker/data/batching.h"

#include "gtest/gtest.h"

namespace parashard {
namespace {

TEST(FitStepSize, GrowsWithTheTrainersAndForALinearModelAsFarAsEnoughStepsAreLeft) {
  EXPECT_EQ(FitStepSize(10'000'000, true, 1, ModelType::kDeepFm), 256U);
  EXPECT_EQ(FitStepSize(10'000'000, true, 8, ModelType::kDeepFm), 2048U);
  EXPECT_EQ(FitStepSize(10'000'000, true, 1, ModelType::kLr), 1024U);
  EXPECT_EQ(FitStepSize(10'000'000, true, 8, ModelType::kLr), 2048U);
  EXPECT_EQ(FitStepSize(1'000'000, true, 1, ModelType::kLr), 500U);
  EXPECT_EQ(FitStepSize(100'000, true, 1, ModelType::kLr), 256U);
  EXPECT_EQ(FitStepSize(3200, true, 1, ModelType::kLr), 100U);
}

}  // namespace
}  // namespace parashard
