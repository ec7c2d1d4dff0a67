#include "worker/online/checks/history.h"

#include <cmath>

#include "gtest/gtest.h"
#include "worker/online/checks/drift.h"

namespace parashard {
namespace {

constexpr uint32_t kPassesADay = 24;

Figures WithRate(double rate, double z) {
  constexpr double kSamples = 1e6;
  Figures figures;
  figures.overall[Figures::kNonzeroLabels] = Estimate::OfShare(rate * kSamples, kSamples, z);
  return figures;
}

// After a steady week, the share of its first rate at which a decline is refused, or 0.
double WhereDeclineIsRefused(double factor_per_pass) {
  const DriftChecks checks = *DriftChecks::For(ModelCard(), {});
  History history(kPassesADay);
  for (int pass = -7 * 24; pass < 14 * 24; ++pass) {
    const double share = std::pow(factor_per_pass, std::max(pass, 0));
    if (!checks.Run(WithRate(0.1 * share, kJudgedErrors), history).empty()) return share;
    history.Add(WithRate(0.1 * share, kReferenceErrors), {});
  }
  return 0;
}

TEST(History, MeasuresASlowDeclineAgainstDaysAgo) {
  EXPECT_NEAR(WhereDeclineIsRefused(0.98), 0.39, 0.02);
  EXPECT_EQ(WhereDeclineIsRefused(0.998), 0);
}

TEST(History, KeepsPartitionsFromAllOfAWeek) {
  History history(kPassesADay);
  for (int pass = 0; pass < 1000; ++pass) history.Add(WithRate(0.1, kReferenceErrors), {});
  const proto::PartitionHistoryT stored = history.Encode();
  ASSERT_EQ(stored.partitions.size(), 32);
  EXPECT_EQ(stored.partitions.back()->number, 999);
  EXPECT_NEAR(stored.partitions.front()->number, 1000 - 8 * kPassesADay, 2 * kPassesADay);
}

TEST(History, RefusesThatOfAnotherModel) {
  History history(kPassesADay);
  history.Add({.columns = std::vector<Figures::Column>(3)}, {});
  EXPECT_TRUE(History(kPassesADay).Restore(history.Encode(), 3).ok());
  EXPECT_FALSE(History(kPassesADay).Restore(history.Encode(), 4).ok());
}

}  // namespace
}  // namespace parashard
