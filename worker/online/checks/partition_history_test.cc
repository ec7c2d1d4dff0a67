#include "worker/online/checks/partition_history.h"

#include <cmath>

#include "gtest/gtest.h"
#include "worker/online/checks/drift.h"

namespace parashard {
namespace {

constexpr uint32_t kPartitionsPerDay = 24;

PartitionStats WithRate(double rate, double z) {
  constexpr double kSamples = 1e6;
  PartitionStats stats;
  stats.overall[PartitionStats::kNonzeroLabels] = Estimate::OfShare(rate * kSamples, kSamples, z);
  return stats;
}

// After a steady week, the share of its first rate at which a decline is refused, or 0.
double WhereDeclineIsRefused(double factor_per_partition) {
  const DriftChecks checks = *DriftChecks::For(ModelCard(), {});
  PartitionHistory history(kPartitionsPerDay);
  for (int partition = -7 * 24; partition < 14 * 24; ++partition) {
    const double share = std::pow(factor_per_partition, std::max(partition, 0));
    if (!checks.Run(WithRate(0.1 * share, kJudgedZ), history).empty()) return share;
    history.Add(WithRate(0.1 * share, kReferenceZ), {});
  }
  return 0;
}

TEST(PartitionHistory, MeasuresASlowDeclineAgainstDaysAgo) {
  EXPECT_NEAR(WhereDeclineIsRefused(0.98), 0.39, 0.02);
  EXPECT_EQ(WhereDeclineIsRefused(0.998), 0);
}

TEST(PartitionHistory, KeepsPartitionsFromAllOfAWeek) {
  PartitionHistory history(kPartitionsPerDay);
  for (int partition = 0; partition < 1000; ++partition)
    history.Add(WithRate(0.1, kReferenceZ), {});
  const proto::PartitionHistoryT stored = history.Encode();
  ASSERT_EQ(stored.partitions.size(), 32);
  EXPECT_EQ(stored.partitions.back()->number, 999);
  EXPECT_NEAR(stored.partitions.front()->number, 1000 - 8 * kPartitionsPerDay,
              2 * kPartitionsPerDay);
}

TEST(PartitionHistory, RefusesThatOfAnotherModel) {
  PartitionHistory history(kPartitionsPerDay);
  history.Add({.columns = std::vector<PartitionStats::Column>(3)}, {});
  EXPECT_TRUE(PartitionHistory(kPartitionsPerDay).Restore(history.Encode(), 3).ok());
  EXPECT_FALSE(PartitionHistory(kPartitionsPerDay).Restore(history.Encode(), 4).ok());
}

}  // namespace
}  // namespace parashard
