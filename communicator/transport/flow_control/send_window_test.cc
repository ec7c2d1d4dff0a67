#include "communicator/transport/flow_control/send_window.h"

#include "tests/support/matchers.h"

namespace parashard {
namespace {

// Only a call that has to wait runs its interrupt.
absl::Status FailIfBlocked() { return absl::CancelledError("blocked"); }

TEST(SendWindow, BoundsTheBytesOfEachDepthAndSendsALargeCallAlone) {
  SendWindow window(100);
  const uint64_t first = Must(window.Acquire(60));
  EXPECT_TRUE(FailsWith(window.Acquire(41, FailIfBlocked), "blocked"));
  EXPECT_EQ(Must(window.Acquire(40, FailIfBlocked)), 2U);
  EXPECT_EQ(Must(window.Acquire(500, FailIfBlocked, /*depth=*/1)), 3U);
  window.Release(first);
  EXPECT_EQ(Must(window.Acquire(60, FailIfBlocked)), 4U);
}

TEST(SendWindow, SlidesOnlyWhenItsOldestCallIsAnswered) {
  SendWindow window(100, /*max_span=*/2);
  Must(window.Acquire(1));
  window.Release(Must(window.Acquire(1)));
  EXPECT_EQ(window.newest(), 1U);
  EXPECT_TRUE(FailsWith(window.Acquire(1, FailIfBlocked), "blocked"));
  window.Release(1);
  EXPECT_EQ(Must(window.AwaitEmpty(FailIfBlocked)), 2U);
  window.Reset();
  EXPECT_EQ(Must(window.Acquire(1, FailIfBlocked)), 1U);
}

TEST(SendWindow, ClosingFailsACallThatWaits) {
  SendWindow window(100);
  Must(window.Acquire(100));
  const auto close = [&] {
    window.Close(Refused("closed"));
    return absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(window.Acquire(1, close), "closed"));
}

}  // namespace
}  // namespace parashard
