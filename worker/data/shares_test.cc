#include "worker/data/shares.h"

#include "common/random.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;

TEST(AssignShares, GivesEachOfTheFirstTrainersItsOwnShare) {
  for (const uint32_t count : {1, 3, 7, 1000}) {
    const std::vector<double> speeds(count, 1);
    for (const uint32_t rank : {0U, count / 2, count - 1})
      EXPECT_THAT(AssignShares(count, speeds, rank, 3), ElementsAre(ShareSlice{rank}));
  }
}

TEST(AssignShares, CoversEverySampleOfEveryBatchOnce) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const uint32_t share_count = 1 + random.Below(9);
    const uint32_t max_shares = random.Below(5);
    const uint64_t batch_size = random.Below(300);
    std::vector<double> speeds(1 + random.Below(12));
    for (double& speed : speeds) speed = 0.01 * (1 + random.Below(200));
    std::vector<uint64_t> taken(share_count);
    std::vector<int> firsts(share_count);
    for (uint32_t rank = 0; rank < speeds.size(); ++rank) {
      for (const ShareSlice& slice : AssignShares(share_count, speeds, rank, max_shares)) {
        ASSERT_EQ(slice.BeginIn(batch_size), taken[slice.share]);
        taken[slice.share] = slice.EndIn(batch_size);
        firsts[slice.share] += slice.is_first() ? 1 : 0;
        if (max_shares == 0) EXPECT_TRUE(slice.is_whole());
      }
    }
    EXPECT_THAT(taken, testing::Each(batch_size));
    EXPECT_THAT(firsts, testing::Each(1));
  }
}

TEST(AssignShares, GivesASlowTrainerLess) {
  const std::vector<double> speeds = {3, 1};
  constexpr uint32_t kHalf = ShareSlice::kWhole / 2;
  EXPECT_THAT(AssignShares(2, speeds, 0, 3), ElementsAre(ShareSlice{0}, ShareSlice{1, 0, kHalf}));
  EXPECT_THAT(AssignShares(2, speeds, 1, 3), ElementsAre(ShareSlice{1, kHalf}));
}

TEST(AssignShares, KeepsSharesWholeIfSlicesWouldNotFitInMemory) {
  const std::vector<double> speeds(3, 1);
  EXPECT_EQ(AssignShares(5, speeds, 1, 3).size(), 3);
  EXPECT_THAT(AssignShares(5, speeds, 1, 2), ElementsAre(ShareSlice{2}, ShareSlice{3}));
}

}  // namespace
}  // namespace parashard
