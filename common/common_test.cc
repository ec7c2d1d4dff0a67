#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "common/clock.h"
#include "common/concurrency/cancellation.h"
#include "common/concurrency/spinner.h"
#include "common/concurrency/thread_pool.h"
#include "common/hash.h"
#include "common/os/subprocess.h"
#include "common/random.h"
#include "common/text.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

// Worked out from docs/internals/checkpoint-format.md with Python's xxhash.
TEST(Hash, HasItsStoredValues) {
  EXPECT_EQ(Mix(0), 0xe220a8397b1dcdafU);
  EXPECT_EQ(Mix(1), 0x910a2dec89025cc1U);
  EXPECT_EQ(Mix(~Key{0}), 0xe4d971771b652c20U);
  EXPECT_EQ(FeatureHasher("user")("u17"), 0x40e0fe13bbbcc570U);
  EXPECT_EQ(FeatureHasher("USER")("u17"), 0x40e0fe13bbbcc570U);
  EXPECT_EQ(FeatureHasher("")(""), 0x412f1275e10017f3U);
  EXPECT_EQ(FeatureHasher("item")(5), 0xa0d6b9e74fc86db9U);
  EXPECT_EQ(FeatureHasher("")(5), 5U);
}

TEST(Random, ShufflesEvenly) {
  Random random(1);
  std::map<std::vector<int>, int> counts;
  for (int i = 0; i < 6000; ++i) {
    std::vector<int> items = {1, 2, 3};
    random.Shuffle<int>(items);
    ++counts[items];
  }
  EXPECT_EQ(counts.size(), 6U);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 120);
}

TEST(AwakeTime, LeavesOutASuspension) {
  ManualClock clock;
  AwakeTime time(clock, Seconds(2));
  for (const double step : {1.0, 3600.0, 0.5}) {
    clock.Advance(Seconds(step));
    time.Tick();
  }
  EXPECT_EQ(time.now(), Seconds(3.5));
}

TEST(Cancellation, KeepsTheFirstReasonAndTellsEachSubscriberOnce) {
  Cancellation cancellation;
  std::vector<std::string> heard;
  const auto note = [&](const absl::Status& reason) { heard.emplace_back(reason.message()); };
  {
    const Cancellation::Subscription gone(cancellation, note);
  }
  const Cancellation::Subscription early(cancellation, note);
  cancellation.Cancel(Invalid("first"));
  cancellation.Cancel(Invalid("second"));
  const Cancellation::Subscription late(cancellation, note);
  EXPECT_THAT(heard, testing::ElementsAre("first", "first"));
}

TEST(ThreadPool, RunsEachIterationOnce) {
  ThreadPool pool(4);
  for (size_t count = 0; count < 200; ++count) {
    std::vector<std::atomic<int>> runs(count);
    pool.ParallelFor(count, [&](size_t i) { ++runs[i]; });
    for (const auto& run : runs) ASSERT_EQ(run, 1);
  }
}

TEST(ThreadPool, RunsTheStagesOfEachItemOnceAndInTurn) {
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    for (size_t items = 0; items < 40; ++items) {
      std::vector<std::vector<size_t>> stages(items);
      pool.ParallelStages(items, 3, [&](size_t i, size_t stage) { stages[i].push_back(stage); });
      ASSERT_EQ(stages, std::vector(items, std::vector<size_t>{0, 1, 2}));
    }
  }
}

ExitStatus RunToEnd(const Command& command) {
  const auto process = Must(Subprocess::Start(command));
  while (!process->Poll()) std::this_thread::yield();
  return *process->Poll();
}

TEST(Subprocess, SaysHowItEnded) {
  EXPECT_EQ(RunToEnd({{"sh", "-c", "exit $CODE"}, {{"CODE", "3"}}}).Describe(),
            "exited with status 3");
  EXPECT_EQ(RunToEnd({{"sh", "-c", "kill -9 $$"}}).signal, SIGKILL);
  EXPECT_TRUE(FailsWith(Subprocess::Start({{"no-such-program"}}), "cannot start no-such-program"));
}

TEST(Subprocess, TakesItsDescendantsWithIt) {
  Pipe pipe = Must(Pipe::Create());
  auto process = Must(Subprocess::Start({.arguments = {"sh", "-c", "sleep 1000 & echo; wait"},
                                         .descriptors = {{STDOUT_FILENO, pipe.write_end.get()}}}));
  pipe.write_end.Close();
  char byte = 0;
  ASSERT_EQ(read(pipe.read_end.get(), &byte, 1), 1);
  process.reset();
  // The pipe ends only once `sleep`, which holds it, is dead.
  EXPECT_EQ(read(pipe.read_end.get(), &byte, 1), 0);
}

TEST(Text, FormatsForPeople) {
  EXPECT_EQ(Counted(1, "row"), "1 row");
  EXPECT_EQ(Counted(1002003, "row"), "1,002,003 rows");
  EXPECT_EQ(FormatSeconds(Seconds(0.54)), "0.5 s");
  EXPECT_EQ(FormatSeconds(Seconds(200)), "3 min 20 s");
  EXPECT_EQ(FormatSeconds(Seconds(7500)), "2 h 5 min");
  EXPECT_EQ(Quoted("a\x1b[0m\n"), "\"a\\x1b[0m\\n\"");
  const std::vector<std::string> words = {"epochs", "batch_size"};
  EXPECT_EQ(Nearest("epohcs", words), "epochs");
  EXPECT_EQ(Nearest("momentum", words), "");
}

TEST(Spinner, SpinsEverMoreRarelyForAnswersThatDoNotCome) {
  Spinner spinner;
  std::vector<int> spun;
  for (int wait = 0; wait < 40; ++wait) {
    spinner.SpinUntil(
        [&] {
          if (spun.empty() || spun.back() != wait) spun.push_back(wait);
          return false;
        },
        std::chrono::microseconds(500));
  }
  EXPECT_EQ(spun, (std::vector{0, 2, 6, 14, 30}));
}

}  // namespace
}  // namespace parashard
