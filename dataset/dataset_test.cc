#include "dataset/dataset.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <future>
#include <numeric>
#include <thread>

#include "common/random.h"
#include "dataset/batch/batch.h"
#include "dataset/features/dense_scaler.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;

// Libsvm lines whose only id is the sample's number.
std::string Numbered(Key first, Key count) {
  std::string text;
  for (Key id = first; id < first + count; ++id) absl::StrAppend(&text, "1 ", id, ":1\n");
  return text;
}

std::vector<Key> Ids(const Dataset& dataset, std::optional<uint64_t> seed = std::nullopt) {
  std::vector<Key> ids;
  for (const auto& [block, row] : dataset.Order(seed))
    ids.push_back(dataset.blocks[block].ids[row]);
  return ids;
}

std::vector<Key> UpTo(Key count) {
  std::vector<Key> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

class DatasetTest : public testing::Test {
 protected:
  absl::StatusOr<Dataset> Load(const std::string& pattern, uint32_t rank = 0, uint32_t count = 1) {
    PS_ASSIGN_OR_RETURN(const auto files, FindFiles({pattern}, folder_.path()));
    return Dataset::Load(ShareFiles(files, rank, count, !options_.read.has_pipe()), options_,
                         cancellation_);
  }

  void Shell(const std::string& command) {
    // NOLINTNEXTLINE(bugprone-command-processor)
    ASSERT_EQ(std::system(absl::StrCat("cd ", folder_.path(), " && ", command).c_str()), 0);
  }

  const ScratchFolder folder_;
  Cancellation cancellation_;
  LoadOptions options_{.read = {.format = {.format = Format::kLibsvm},
                                .command_folder = folder_.path(),
                                .chunk_bytes = 512},
                       .threads = 4};
};

TEST(HashedOrder, IsAStableSortByTheHashOfEachPosition) {
  for (const uint32_t count : {0, 1, 1 << 14, 50'000}) {
    Dataset dataset{.blocks = {Samples(0, 0)}, .origins = {{.samples = count}}};
    dataset.blocks[0].labels.resize(count);
    std::vector<uint32_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, [&](uint32_t row) {
      return Random(Mix(7) + row * kGoldenRatio).Below(count);
    });
    EXPECT_TRUE(std::ranges::equal(dataset.HashedOrder(7), expected, {}, &SampleRef::row));
  }
}

TEST_F(DatasetTest, EverySampleGoesToOneTrainerHoweverUnevenTheFiles) {
  int layout = 0;
  for (const auto& sizes : std::vector<std::vector<Key>>{
           {1000}, {1}, {0, 1, 2000}, {300, 300, 300, 300}, {5, 900, 40, 0, 700, 3}}) {
    const std::string name = absl::StrCat("layout-", layout++);
    Key total = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      folder_.Write(absl::StrCat(name, "/", i), Numbered(total, sizes[i]));
      total += sizes[i];
    }
    for (const uint32_t trainers : {1, 3, 4}) {
      std::vector<Key> all;
      for (uint32_t rank = 0; rank < trainers; ++rank) {
        const std::vector<Key> own = Ids(Must(Load(name, rank, trainers)));
        EXPECT_LE(own.size(), 1.25 * total / trainers + 1) << name;
        all.insert(all.end(), own.begin(), own.end());
      }
      if (trainers > 1) std::ranges::sort(all);
      EXPECT_EQ(all, UpTo(total)) << name;
    }
  }
}

TEST_F(DatasetTest, ASharedFileThatAlternatesGivesEachTrainerBothKinds) {
  folder_.Write("a", Numbered(0, 2000));
  const auto even =
      std::ranges::count_if(Ids(Must(Load("a", 0, 2))), [](Key id) { return id % 2 == 0; });
  EXPECT_NEAR(even, 500, 80);
}

TEST_F(DatasetTest, AShuffleIsAPermutationThatItsSeedDecides) {
  folder_.Write("a", Numbered(0, 500));
  const Dataset dataset = Must(Load("a"));
  EXPECT_TRUE(std::ranges::is_permutation(Ids(dataset, 1), UpTo(500)));
  EXPECT_EQ(Ids(dataset, 1), Ids(dataset, 1));
  EXPECT_NE(Ids(dataset, 1), Ids(dataset, 2));
}

TEST_F(DatasetTest, PatternsMatchEachFileOnceInAFolderWithAnyName) {
  for (const char* name : {"a[1]/p-1", "a[1]/p-0", "a[1]/q [x]", "a[1]/_SUCCESS"})
    folder_.Write(name, "");
  const auto names = [&](const std::vector<std::string>& patterns) {
    std::vector<std::string> found;
    for (const DataFile& file : Must(FindFiles(patterns, folder_ / "a[1]")))
      found.push_back(file.name);
    return found;
  };
  EXPECT_THAT(names({"q [x]", "p-*", "p-{0,1}"}), ElementsAre("q [x]", "p-0", "p-1"));
  EXPECT_THAT(names({"."}), ElementsAre("./p-0", "./p-1", "./q [x]"));
  EXPECT_TRUE(FailsWith(FindFiles({"a*/p-0", "b*"}, folder_.path()), "\"b*\" matches no file in",
                        folder_.path()));
}

TEST_F(DatasetTest, GzipIsUnpackedAndMustBeWhole) {
  folder_.Write("a", Numbered(0, 3000));
  folder_.Write("b", Numbered(3000, 3000));
  Shell("gzip -c a > both.gz && gzip -c b >> both.gz && head -c -9 both.gz > cut.gz");
  for (const char* command : {"", "cat | cat"}) {
    options_.read.pipe_command = command;
    EXPECT_EQ(Ids(Must(Load("both.gz"))), UpTo(6000));
    EXPECT_TRUE(FailsWith(Load("cut.gz"), "cut.gz", "cut short"));
  }
}

TEST_F(DatasetTest, APipeCommandRunsOncePerFileInTheJobsFolder) {
  folder_.Write("in/it's $(a file)", "0\n1\n");
  folder_.Write("in/other", "2\n");
  options_.read.pipe_command = "echo >> runs; sed 's/.*/1 &:1/'";
  size_t samples = 0;
  for (uint32_t rank = 0; rank < 4; ++rank) samples += Must(Load("in/*", rank, 4)).size();
  EXPECT_EQ(samples, 3U);
  EXPECT_EQ(std::filesystem::file_size(folder_ / "runs"), 2U);
}

TEST_F(DatasetTest, APipeCommandMayFloodItsErrorsOrLeaveItsInput) {
  folder_.Write("a", Numbered(0, 400'000));
  options_.read.pipe_command = "head -c 3000000 /dev/zero >&2; head -n 2";
  EXPECT_THAT(Ids(Must(Load("a"))), ElementsAre(0, 1));
}

TEST_F(DatasetTest, AFailingPipeCommandIsReportedWithItsFileStatusAndErrors) {
  folder_.Write("a", Numbered(0, 1000));
  options_.max_bad_rows = 5;
  for (const auto& [command, message] : {std::pair{"cat; echo out of cheese >&2; exit 3",
                                                   "status 3. Its standard error:\nout of cheese"},
                                         {"cat; printf '1 7'; kill -9 $$", "killed by signal 9"},
                                         {"false | cat", "status 1"},
                                         {"no-such-program", "command not found"}}) {
    options_.read.pipe_command = command;
    EXPECT_TRUE(FailsWith(Load("a"), folder_ / "a", message));
  }
}

TEST_F(DatasetTest, CancellingEndsACommandThatNeverWould) {
  folder_.Write("a", "");
  options_.read.pipe_command = "touch started; sleep 1000";
  auto loading = std::async([&] { return Load("a"); });
  while (!std::filesystem::exists(folder_ / "started")) std::this_thread::yield();
  cancellation_.Cancel(Invalid("enough"));
  EXPECT_TRUE(FailsWith(loading.get(), "enough"));
}

TEST_F(DatasetTest, BadRowsAreSkippedWholeUpToTheLimit) {
  folder_.Write("a", Numbered(0, 400) + "1 5:2 x\n" + Numbered(400, 400) + "1 y\n");
  EXPECT_TRUE(FailsWith(Load("a"), "a:401: feature \"x\""));
  options_.max_bad_rows = 1;
  EXPECT_TRUE(FailsWith(Load("a"), "a:802:", "than the 1 that"));
  options_.max_bad_rows = 2;
  const Dataset dataset = Must(Load("a"));
  EXPECT_EQ(Ids(dataset), UpTo(800));
  EXPECT_EQ(dataset.bad_row_count, 2U);
  for (const Samples& block : dataset.blocks) EXPECT_THAT(block.id_weights, testing::Each(1));
}

TEST_F(DatasetTest, FilesMustHaveTheSameFeaturesInAnyOrder) {
  options_.read.format = {.label = "y"};
  folder_.Write("a", "y,p,q\n1,a,b\n");
  folder_.Write("b", "Q,P,Y\nb,a,1\n");
  folder_.Write("c", "y,p,q,r\n1,a,b,c\n");
  const Dataset dataset = Must(Load("[ab]"));
  EXPECT_EQ(dataset.blocks[0].ids, dataset.blocks[1].ids);
  EXPECT_TRUE(FailsWith(Load("*"), folder_ / "c", "extra column \"r\""));
  options_.read = options_.read.Expecting(*dataset.schema);
  EXPECT_EQ(Must(Load("c")).blocks[0].ids, dataset.blocks[0].ids);
}

TEST(DenseScaler, HasItsStoredFormula) {
  Samples samples(2, 0);
  const auto e = static_cast<float>(std::exp(1));
  samples.dense = {e - 1, 7, 1 - e, 7, kNoValue, 7, e * e * e - 1, 7};
  const DenseScaler scaler = DenseScaler::FromMoments(DenseScaler::Moments({&samples, 1}, 2));
  scaler.Apply(samples);
  // The first column's logarithms are 1, -1 and 3, with mean 1 and deviation sqrt(8 / 3).
  EXPECT_THAT(samples.dense,
              testing::Pointwise(testing::FloatNear(1e-6),
                                 std::vector<float>{0, 0, -1.2247449, 0, 0, 0, 1.2247449, 0}));
  EXPECT_EQ(scaler.deviations[1], 1);
}

TEST(Batch, NumbersDistinctKeysAndFoldsInMeanPooling) {
  Samples samples(0, 2);
  for (const Key id : {10, 20}) {
    samples.AddId(id);
    samples.EndSlot();
    samples.AddId(10, 3);
    samples.AddId(30);
    samples.EndSlot();
    samples.EndSample(id, 1);
  }
  const Batch batch = Batch::Gather({.slots = {{"sum"}, {.name = "mean", .mean = true}}},
                                    {&samples, 1}, std::vector<SampleRef>{{0, 1}, {0, 0}});
  EXPECT_THAT(batch.labels, ElementsAre(20, 10));
  EXPECT_THAT(batch.keys, testing::UnorderedElementsAre(20, 10, 30));
  EXPECT_THAT(batch.offsets, ElementsAre(0, 1, 3, 4, 6));
  std::vector<Key> ids;
  ids.reserve(batch.rows.size());
  for (const uint32_t row : batch.rows) ids.push_back(batch.keys[row]);
  EXPECT_THAT(ids, ElementsAre(20, 10, 30, 10, 10, 30));
  EXPECT_THAT(batch.row_weights, ElementsAre(1, 1.5, 0.5, 1, 1.5, 0.5));
}

}  // namespace
}  // namespace parashard
