#include "worker/scoring/predictor.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

class PredictorTest : public testing::Test {
 protected:
  Predictor Load() {
    // Bazel gives a test links to its files.
    std::filesystem::copy("tests/stored/format-1/job/model", scratch_ / "model",
                          std::filesystem::copy_options::recursive);
    return Must(Predictor::Load(files_, scratch_ / "model", nullptr));
  }

  // Each sample has other dense values, and no ids.
  std::vector<double> Score(size_t count, int threads) const {
    const Schema& schema = predictor_.card().schema;
    Samples samples(schema.dense.size(), schema.slots.size());
    for (size_t i = 0; i < count; ++i) {
      samples.dense.insert(samples.dense.end(), schema.dense.size(), static_cast<float>(i));
      for (size_t slot = 0; slot < schema.slots.size(); ++slot) samples.EndSlot();
      samples.EndSample(0, 1);
    }
    return Must(predictor_.Score(samples, threads, nullptr));
  }

  std::vector<std::string> ThreadIds() {
    std::vector<std::string> ids = Must(files_.List("/proc/self/task"));
    std::ranges::sort(ids);
    return ids;
  }

  const ScratchFolder scratch_;
  PosixFileSystem files_;
  const Predictor predictor_ = Load();
};

TEST_F(PredictorTest, KeepsItsModelAndSoItsThreadsBetweenCalls) {
  const size_t before = ThreadIds().size();
  Score(1, 3);
  const std::vector<std::string> ids = ThreadIds();
  EXPECT_GE(ids.size(), before + 2);
  Score(1, 3);
  EXPECT_EQ(ThreadIds(), ids);
}

TEST_F(PredictorTest, CallsOfAnySizeAndAtOnceLeaveEachOtherAlone) {
  const std::vector<double> all = Score(300, 1);
  ASSERT_NE(all[0], all[1]);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (size_t count = 1; count <= all.size(); count += 13) {
        EXPECT_THAT(Score(count, 1),
                    testing::Pointwise(testing::DoubleNear(1e-6),
                                       std::vector(all.data(), all.data() + count)));
      }
    });
  }
}

}  // namespace
}  // namespace parashard
