#include "serving/batcher.h"

#include <future>
#include <latch>
#include <list>
#include <thread>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using Scores = absl::StatusOr<std::vector<double>>;

// Has two labels: a sample's value, and its negative. It refuses the value 13.
class FakeScorer final : public Scorer {
 public:
  Scores Score(Samples& samples, uint64_t first_number) const override {
    started = true;
    released.wait();
    sizes.push_back(samples.size());
    std::vector<double> scores(samples.dense.begin(), samples.dense.end());
    for (size_t i = 0; i < samples.size(); ++i) {
      if (samples.dense[i] == 13) return Invalid("sample ", first_number + i);
      scores.push_back(-samples.dense[i]);
    }
    return scores;
  }

  mutable std::atomic<bool> started = false;
  std::latch released{1};
  mutable std::vector<size_t> sizes;
};

class BatcherTest : public testing::Test {
 protected:
  // Returns once the call has the only core, or waits for it.
  std::future<Scores>& Call(const FakeScorer& scorer, const std::vector<float>& values) {
    calls_.push_back(std::async(std::launch::async, [this, &scorer, values] {
      Samples samples(1, 0);
      samples.dense = values;
      for (size_t i = 0; i < values.size(); ++i) samples.EndSample(0, 1);
      return batcher_.Score(scorer, samples, 100);
    }));
    while (!first_.started || batcher_.waiting() + 1 < calls_.size()) std::this_thread::yield();
    return calls_.back();
  }

  FakeScorer first_;
  FakeScorer second_;
  Batcher batcher_{/*cores=*/1, /*max_batch_size=*/4};
  std::list<std::future<Scores>> calls_;
};

TEST_F(BatcherTest, CallsThatWaitShareABatchOfOneScorerUpToItsSize) {
  Call(first_, {1});
  auto& two = Call(first_, {2, 3});
  auto& four = Call(first_, {4});
  auto& five = Call(first_, {5, 6});
  auto& other = Call(second_, {7});
  second_.released.count_down();
  first_.released.count_down();
  EXPECT_THAT(Must(two.get()), ElementsAre(2, 3, -2, -3));
  EXPECT_THAT(Must(four.get()), ElementsAre(4, -4));
  EXPECT_THAT(Must(five.get()), ElementsAre(5, 6, -5, -6));
  EXPECT_THAT(Must(other.get()), ElementsAre(7, -7));
  EXPECT_THAT(first_.sizes, ElementsAre(1, 3, 2));
  EXPECT_THAT(second_.sizes, ElementsAre(1));
}

TEST_F(BatcherTest, ABadSampleFailsOnlyItsOwnCall) {
  Call(first_, {1});
  auto& good = Call(first_, {2});
  auto& bad = Call(first_, {3, 13});
  first_.released.count_down();
  EXPECT_THAT(Must(good.get()), ElementsAre(2, -2));
  EXPECT_EQ(bad.get().status(), Invalid("sample 101"));
}

}  // namespace
}  // namespace parashard
