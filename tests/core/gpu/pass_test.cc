// Passes of several trainers, over the host's collectives and over a stand-in for NCCL.

#include <map>
#include <set>

#include "gpu/pass/split_pass.h"
#include "table/table.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/gpu/pass_trainers.h"

namespace parashard {
namespace {

constexpr uint32_t kDim = 5;
constexpr size_t kBatchSize = 16;
constexpr size_t kKeys = 600;
constexpr uint64_t kAmple = 1 << 30;

// One trainer's samples, of zero to two ids each.
struct Data {
  Data(size_t count, uint64_t seed) {
    Random random(seed);
    for (uint32_t row = 0; row < count; ++row) {
      for (const Key id : DrawKeys(random, random.Below(3), kKeys)) block.AddId(id);
      block.EndSlot();
      block.EndSample(0, 1);
      order.push_back({0, row});
    }
  }

  std::vector<Key> IdsOf(uint64_t step) const {
    const auto start = [&](uint64_t at) {
      return block.ids.begin() + block.offsets[std::min(at * kBatchSize, order.size())];
    };
    return {start(step), start(step + 1)};
  }

  Samples block{0, 1};
  std::vector<SampleRef> order;
};

// Each id's gradient is its row, so a step that saw an old row would show.
class Passes : public testing::TestWithParam<std::tuple<uint32_t, bool>> {
 protected:
  Passes() { Must(reader_->tables.CreateTable(spec_)); }

  static absl::Status Prepare(PassCache& cache, const std::vector<Key>& ids) {
    const Device& device = cache.device();
    const auto count = static_cast<uint32_t>(ids.size());
    if (count == 0) return cache.Prepare({}, {}, PassCache::Checks::kAll);
    std::vector<float> rows(ids.size() * kDim);
    const Feature feature{.ids = ids.data(), .bags = {count, count}, .pooled = rows.data()};
    PS_ASSIGN_OR_RETURN(Lookups lookups, cache.Locate({&feature, 1}));
    PS_RETURN_IF_ERROR(cache.Fetch(lookups, OnMissing::kInitialValue, nullptr));
    Lookup& lookup = lookups.each[0];
    PS_RETURN_IF_ERROR(Lookup::Keep(device, {{&lookup}}, {{{rows.data(), kDim}}}));
    return cache.Prepare({lookup.TakeGradients(nullptr, 1)}, {}, PassCache::Checks::kAll);
  }

  absl::Status Step(SplitPass& pass, const std::vector<Key>& ids) const {
    for (bool lacks_memory = true; lacks_memory;) {
      const absl::Status prepared = Prepare(pass.cache(), ids);
      lacks_memory = absl::IsResourceExhausted(prepared);
      if (!lacks_memory) PS_RETURN_IF_ERROR(prepared);
      PS_ASSIGN_OR_RETURN(
          const StepAgreement agreement,
          pass.AgreeOnStep({.lacks_memory = lacks_memory, .can_repeat = can_repeat_}, nullptr));
      lacks_memory = agreement.lacks_memory;
    }
    PS_RETURN_IF_ERROR(pass.cache().Step(1, 1, nullptr));
    return pass.Advance(nullptr);
  }

  absl::StatusOr<std::unique_ptr<SplitPass>> Begin(uint32_t rank, const Data& data,
                                                   uint64_t memory) {
    return all_.Begin(rank, {{{spec_, {0}}}, memory},
                      {nullptr, {&data.block, 1}, data.order, {kBatchSize}});
  }

  // Gives the number of parts.
  absl::StatusOr<uint64_t> Train(uint32_t rank, const Data& data, uint64_t memory,
                                 bool ends = true) {
    PS_ASSIGN_OR_RETURN(const auto pass, Begin(rank, data, memory));
    for (uint64_t step = 0; step < pass->steps(); ++step) {
      PS_RETURN_IF_ERROR(Step(*pass, data.IdsOf(step)));
    }
    if (ends) PS_RETURN_IF_ERROR(pass->End(nullptr));
    return pass->part() + 1;
  }

  // Trains the reference too, and gives trainer 0's parts.
  uint64_t TrainAll(const std::vector<Data>& all, uint64_t memory = kAmple) {
    TrainTheReference(all);
    return InParallel(trainers_,
                      [&](uint32_t rank) { return Must(Train(rank, all[rank], memory)); })[0];
  }

  uint64_t Fetched() { return Must(reader_->tables.Describe())[0].traffic.fetched_rows; }

  void TrainTheReference(const std::vector<Data>& all, uint64_t steps = 100) {
    for (uint64_t step = 0; step < steps; ++step) {
      std::map<Key, float> shows;
      for (const Data& data : all) {
        for (const Key id : data.IdsOf(step)) ++shows[id];
      }
      for (const auto& [key, count] : shows) {
        std::vector<float> row(kDim);
        const Counts counts{count, 0};
        reference_.Pull({&key, 1}, OnMissing::kInitialValue, row);
        reference_.Push({&key, 1}, {row, count, {&counts, 1}});
      }
    }
  }

  // The second trainer has little, and the third nothing.
  std::vector<Data> UnevenData(uint64_t seed) const {
    std::vector<Data> all = {{333, seed}, {90, seed + 1}, {0, 0}};
    all.erase(all.begin() + trainers_, all.end());
    return all;
  }

  void ExpectTheReference() {
    std::vector<float> expected(kKeys * kDim);
    reference_.Pull(KeyRange(0, kKeys), OnMissing::kZeros, expected);
    EXPECT_THAT(Pulled(reader_->tables, spec_, KeyRange(0, kKeys), OnMissing::kZeros),
                testing::Pointwise(testing::FloatNear(1e-5), expected));
    const TableInfo info = Must(reader_->tables.Describe())[0];
    EXPECT_EQ((EntryCounts{info.rows, info.candidates}), reference_.entry_counts());
  }

  const uint32_t trainers_ = std::get<0>(GetParam());
  const TableSpec spec_{
      "t", kDim,    Optimizer::Default(OptimizerKind::kAdagrad), Initializer::Uniform(1, 2, 3),
      0,   {2, 0.8}};
  Table reference_{spec_};
  PassTrainers all_{trainers_, /*has_links=*/std::get<1>(GetParam())};
  std::unique_ptr<FakeCluster::Client> reader_ = all_.cluster().NewClient();
  bool can_repeat_ = true;
};

TEST_P(Passes, EqualStepsOnATableWhetherWholeOrSplit) {
  // With one byte, each step is a part.
  for (const auto& [memory, least_parts, most_parts] :
       {std::tuple<uint64_t, uint64_t, uint64_t>{kAmple, 1, 1}, {8000, 3, 9}, {1, 20, 21}}) {
    const std::vector<Data> all = UnevenData(memory);
    const auto parts =
        InParallel(trainers_, [&](uint32_t rank) { return Must(Train(rank, all[rank], memory)); });
    EXPECT_THAT(parts,
                testing::Each(testing::AllOf(testing::Ge(least_parts), testing::Le(most_parts))));
    TrainTheReference(all);
    ExpectTheReference();
  }
}

TEST_P(Passes, MayHaveNoSamples) {
  InParallel(trainers_, [&](uint32_t rank) { return Must(Train(rank, {0, 0}, kAmple)); });
  ExpectTheReference();
}

TEST_P(Passes, ThatAreGivenUpChangeNothingAndFreeTheTable) {
  const std::vector<Data> all = UnevenData(0);
  InParallel(trainers_,
             [&](uint32_t rank) { return Must(Train(rank, all[rank], kAmple, /*ends=*/false)); });
  ExpectTheReference();
  Must(PushAll(reader_->tables, spec_, {1}, 1));
}

TEST_P(Passes, FailOnAllIfOneTrainerAborts) {
  const std::vector<Data> all = UnevenData(0);
  InParallel(trainers_, [&](uint32_t rank) { return Must(Train(rank, all[rank], kAmple)); });
  all_.ranks(trainers_ - 1).Abort(absl::InternalError("its card fell out"));
  InParallel(trainers_ - 1, [&](uint32_t rank) {
    EXPECT_TRUE(FailsWith(Train(rank, all[rank], kAmple), "has left the pass: its card fell out"));
    return true;
  });
}

TEST_P(Passes, FetchOnlyTheRowsThatTheLastDidNotLeave) {
  const std::vector<Data> first = UnevenData(1);
  const std::vector<Data> second = UnevenData(5);
  const auto keys_of = [](const std::vector<Data>& all) {
    std::set<Key> keys;
    for (const Data& data : all) keys.insert(data.block.ids.begin(), data.block.ids.end());
    return keys;
  };
  std::set<Key> both = keys_of(first);
  both.merge(keys_of(second));
  TrainAll(first);
  TrainAll(second);
  TrainAll(second);
  EXPECT_EQ(Fetched(), both.size());
  ExpectTheReference();

  const Key key = *keys_of(second).begin();
  Must(PushAll(reader_->tables, spec_, {key}, 1));
  reference_.Push({&key, 1}, {std::vector<float>(kDim, 1)});
  TrainAll(second);
  EXPECT_EQ(Fetched(), both.size() + keys_of(second).size());
  ExpectTheReference();
}

TEST_P(Passes, KeepNothingOfOneThatWasGivenUp) {
  const std::vector<Data> all = UnevenData(0);
  TrainAll(all);
  InParallel(trainers_,
             [&](uint32_t rank) { return Must(Train(rank, all[rank], kAmple, /*ends=*/false)); });
  TrainAll(all);
  ExpectTheReference();
}

INSTANTIATE_TEST_SUITE_P(All, Passes, testing::Combine(testing::Range(1U, 4U), testing::Bool()));

using ShortPasses = Passes;

TEST_P(ShortPasses, LoseNothingWhicheverAllocationFails) {
  std::vector<Data> all = {{100, 1}, {20, 2}, {0, 0}};
  all.erase(all.begin() + trainers_, all.end());
  for (const uint32_t rank : std::set{0U, trainers_ - 1}) {
    ScarceBackend& backend = all_.backend(rank);
    // This goes through the start of a pass, and its first step.
    for (uint64_t before = 0; before < (trainers_ > 1 ? 60 : 25); ++before) {
      SCOPED_TRACE(absl::StrCat("allocation ", before, " of trainer ", rank));
      all_.ForgetMemoryLimits();
      backend.FailOnceAfter(before);
      TrainAll(all);
      ASSERT_TRUE(backend.has_failed());
      ExpectTheReference();
    }
  }
}

TEST_P(ShortPasses, GetSmallerUntilTheyFitAndThenGrowAgain) {
  const std::vector<Data> all = UnevenData(0);
  all_.backend(0).Limit(trainers_ > 1 ? 14'000 : 12'000);
  const uint64_t parts = TrainAll(all);
  EXPECT_GT(parts, 2U);
  ExpectTheReference();
  all_.backend(0).Limit(kAmple);
  EXPECT_GT(TrainAll(all), 1U);
  for (int pass = 0; pass < 6; ++pass) TrainAll(all);
  EXPECT_EQ(TrainAll(all), 1U);
  ExpectTheReference();
}

TEST_P(ShortPasses, ThatCannotGoOnAreWrittenBack) {
  const std::vector<Data> all = UnevenData(0);
  for (const bool can_repeat : {false, true}) {
    can_repeat_ = can_repeat;
    all_.backend(0).Limit(kAmple);
    InParallel(trainers_, [&](uint32_t rank) {
      const auto pass = Must(Begin(rank, all[rank], kAmple));
      for (uint64_t step = 0; step < 5; ++step) Must(Step(*pass, all[rank].IdsOf(step)));
      if (rank == 0) all_.backend(0).Limit(0);
      EXPECT_TRUE(FailsWith(Step(*pass, all[rank].IdsOf(5)),
                            can_repeat ? "Even the rows of one step" : "Set a lower gpu_memory"));
      return true;
    });
    TrainTheReference(all, 5);
    ExpectTheReference();
  }
}

INSTANTIATE_TEST_SUITE_P(All, ShortPasses,
                         testing::Combine(testing::Range(1U, 4U), testing::Values(false)));

}  // namespace
}  // namespace parashard
