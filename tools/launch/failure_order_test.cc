#include "tools/launch/failure_order.h"

#include <fstream>

#include "gtest/gtest.h"

namespace parashard {
namespace {

std::optional<uint32_t> CauseGiven(const std::string& lines, bool is_server, uint32_t rank) {
  const FailureOrder order(testing::TempDir());
  if (!lines.empty()) std::ofstream(order.path()) << lines;
  return order.FindCause(is_server, rank);
}

TEST(FailureOrder, TheFirstExceptionIsTheCauseOfLaterFailures) {
  const std::string lines = "3 1\n0 2\n1 1\n";
  EXPECT_EQ(CauseGiven(lines, /*is_server=*/true, 3), 3);
  EXPECT_EQ(CauseGiven(lines, /*is_server=*/false, 0), 3);
  EXPECT_EQ(CauseGiven(lines, /*is_server=*/false, 1), 3);
  EXPECT_EQ(CauseGiven(lines, /*is_server=*/false, 3), std::nullopt);
}

TEST(FailureOrder, ATrainerWithNoLineHasFailedByItself) {
  EXPECT_EQ(CauseGiven("3 1\n0 2\n", /*is_server=*/false, 2), std::nullopt);
}

TEST(FailureOrder, NoTrainerIsTheCauseUnlessItsExceptionCameFirst) {
  for (const char* lines : {"", "0 2\n1 1\n", "garbage"}) {
    EXPECT_EQ(CauseGiven(lines, /*is_server=*/true, 0), std::nullopt) << lines;
  }
}

}  // namespace
}  // namespace parashard
