#include "server/config/defaults.h"

#include "gtest/gtest.h"

namespace parashard {
namespace {

constexpr uint64_t kMiB = 1 << 20;

TEST(DefaultBudget, LeavesRoomForNeighboursAndForMessages) {
  EXPECT_EQ(DefaultBudget(16384 * kMiB, {}), (12288 - 64 - 512) * kMiB);
  EXPECT_EQ(DefaultBudget(1024 * kMiB, {.servers = 2, .has_trainers = true}),
            (256 - 64 - 64) * kMiB);
  EXPECT_EQ(DefaultBudget(256 * kMiB, {.servers = 8}), 16 * kMiB);
}

TEST(HostShare, CountsOnlyTheMembersOnTheSameHost) {
  const Role role{.is_server = true, .rank = 1, .servers = {{"a", 1}, {"b", 1}, {"b", 2}}};
  const auto share = [&](const std::string& trainers) {
    return HostShare::Of(role, [&](const std::string&) { return trainers; });
  };
  EXPECT_EQ(share("").servers, 2U);
  EXPECT_TRUE(share("").has_trainers);
  EXPECT_TRUE(share("a:5,b:5").has_trainers);
  EXPECT_FALSE(share("a:5,c:5").has_trainers);
}

}  // namespace
}  // namespace parashard
