#include "table/table.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "common/random.h"
#include "table/index/shard_order.h"
#include "table/spec_codec.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;

const Optimizer kUnitSgd{.lr = 1};

std::vector<float> Pulled(const Table& table, const std::vector<Key>& keys,
                          OnMissing on_missing = OnMissing::kInitialValue) {
  std::vector<float> weights(keys.size() * table.spec().dim);
  table.Pull(keys, on_missing, weights);
  return weights;
}

// Worked out from docs/internals/checkpoint-format.md in Python.
TEST(Format, ShardsAndInitialValuesAreTheStoredOnes) {
  EXPECT_THAT((std::vector{ShardOf(0), ShardOf(1), ShardOf(42), ShardOf(~Key{0})}),
              ElementsAre(904, 580, 759, 915));
  EXPECT_THAT(Pulled(Table({"items", 3, kUnitSgd, Initializer::Uniform(-0.5, 0.5, 7)}), {42}),
              ElementsAre(0x1.f3c3ccp-2F, -0x1.061e06p-2F, -0x1.9d6d28p-4F));
  EXPECT_THAT(Pulled(Table({"items", 3, kUnitSgd, Initializer::Normal(1, 2, 7)}), {42}),
              ElementsAre(0x1.392c02p+0F, 0x1.64792p-2F, 0x1.938e08p-2F));
}

TEST(Table, APullCreatesNothingAndAPushStartsFromTheInitialValue) {
  Table table({"t", 1, kUnitSgd, Initializer::Uniform(1, 2, 0)});
  const std::vector<Key> keys = {0, ~Key{0}};
  const std::vector<float> initial = Pulled(table, keys);
  EXPECT_THAT(Pulled(table, keys, OnMissing::kZeros), ElementsAre(0, 0));
  EXPECT_EQ(table.entry_counts().rows, 0U);
  table.Push(keys, {.values = std::vector<float>{4, 8}, .scale = 0.25});
  EXPECT_THAT(Pulled(table, keys, OnMissing::kZeros), ElementsAre(initial[0] - 1, initial[1] - 2));
}

TEST(Table, InsertLeavesExistingRows) {
  Table table({"t", 1, kUnitSgd});
  table.Insert(std::vector<Key>{1}, std::vector<float>{5}, OnConflict::kKeep);
  table.Insert(std::vector<Key>{1, 2}, std::vector<float>{6, 7}, OnConflict::kKeep);
  EXPECT_THAT(Pulled(table, {1, 2}), ElementsAre(5, 7));
}

// Keys of a few shards only, so that their indexes grow through many sizes.
TEST(Table, AgreesWithAMapThroughGrowthAndRepeats) {
  std::vector<Key> pool;
  for (Key key = 0; pool.size() < 40'000; ++key) {
    if (ShardOf(key) < 4) pool.push_back(key);
  }
  Table table({"t", 1, kUnitSgd});
  std::map<Key, float> expected;
  Random random(3);
  for (int step = 0; step < 300; ++step) {
    std::vector<Key> keys(random.Below(600));
    for (Key& key : keys) key = pool[random.Below(1 + pool.size() * step / 300)];
    const std::vector<float> before = Pulled(table, keys);
    for (size_t i = 0; i < keys.size(); ++i) ASSERT_EQ(before[i], expected[keys[i]]);
    table.Push(keys, {std::vector<float>(keys.size(), -1)});
    for (const Key key : keys) ++expected[key];
    ASSERT_EQ(table.entry_counts().rows, expected.size());
  }
  // Deleting the keys that came only once moves the others, which must still be found.
  const uint64_t once =
      std::erase_if(expected, [](const auto& entry) { return entry.second == 1; });
  EXPECT_EQ(Must(table.Shrink({.decay = 1, .miss_weight = 1, .min_score = 2})), once);
  const std::vector<float> after = Pulled(table, pool);
  for (size_t i = 0; i < pool.size(); ++i) ASSERT_EQ(after[i], expected[pool[i]]);
}

TEST(Table, RowsKeepTheirValuesAcrossSlabs) {
  constexpr uint32_t kDim = 1000;  // So that the rows fill several slabs.
  Table table({"t", kDim, kUnitSgd});
  std::vector<Key> keys(40'000);
  std::iota(keys.begin(), keys.end(), 0);
  for (const Key key : keys) table.Push({&key, 1}, {std::vector<float>(kDim, -1.0F * key)});
  ASSERT_EQ(table.entry_counts().rows, keys.size());
  for (const Key key : keys) {
    const std::vector<float> row = Pulled(table, {key});
    ASSERT_TRUE(row.front() == key && row.back() == key) << key;
  }
}

TEST(Table, AKeyIsAdmittedByTheShowThatReachesTheCount) {
  Table table({.name = "t", .dim = 1, .optimizer = kUnitSgd, .admission = {.count = 3}});
  const std::vector<Key> keys = {1, 2, 3};
  const std::vector<float> gradients = {-1, -2, -3};
  table.Push(keys, {.values = gradients, .counts = std::vector<Counts>{{1, 1}, {3, 0}, {2, 1}}});
  EXPECT_THAT(Pulled(table, keys), ElementsAre(0, 2, 0));
  table.Push(keys, {gradients});
  EXPECT_THAT(Pulled(table, keys), ElementsAre(0, 4, 3));
  EXPECT_EQ(table.entry_counts(), (EntryCounts{.rows = 2, .candidates = 1}));
  EXPECT_EQ(table.Find(3)->counts, (Counts{3, 1}));
}

TEST(Table, AdmissionByProbabilityDrawsAnewAtEachPush) {
  Table table({.name = "t", .dim = 1, .optimizer = kUnitSgd, .admission = {.probability = 0.25}});
  std::vector<Key> keys(10'000);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<float> gradients(keys.size(), -1);
  table.Push(keys, {gradients});
  EXPECT_NEAR(table.entry_counts().rows, 2500, 150);
  table.Push(keys, {gradients});
  EXPECT_NEAR(table.entry_counts().rows, 4375, 150);
  // The draws are part of the format. These were worked out from
  // docs/internals/checkpoint-format.md in Python.
  EXPECT_THAT(Pulled(table, {0, 1, 2, 3, 4, 5, 6, 7}), ElementsAre(0, 2, 2, 2, 0, 1, 0, 1));
}

TEST(Table, ShrinkDecaysAndThenDeletesByScoreAndAge) {
  Table table({"t", 1, kUnitSgd});
  const auto push = [&](Key key, Counts counts) {
    table.Push({&key, 1}, {.values = std::vector<float>{-1}, .counts = {&counts, 1}});
  };
  push(1, {100, 0});  // Before there is a date.
  table.set_today(Must(ParseDay("20211011")));
  push(2, {100, 0});
  table.set_today(Must(ParseDay("20211012")));
  push(3, {100, 0});
  push(4, {8, 0});  // 0.8 before the decay.
  push(5, {9, 0});
  push(6, {1, 1});
  table.set_today(Must(ParseDay("20211111")));
  EXPECT_EQ(Must(table.Shrink({})), 2U);
  EXPECT_THAT(Pulled(table, {1, 2, 3, 4, 5, 6}), ElementsAre(1, 0, 1, 0, 1, 1));
  EXPECT_EQ(table.Find(6)->counts, (Counts{0.98F, 0.98F}));
  EXPECT_EQ(FormatDay(table.Find(1)->day), "20211111");
  EXPECT_TRUE(FailsWith(ParseDay("20210230"), "YYYYMMDD"));
}

TEST(ShardMap, GivesEveryShardToOneServerAndSpreadsSmallIds) {
  for (const uint32_t count : {1U, 3U, 7U, kShardCount}) {
    uint32_t next = 0;
    for (uint32_t server = 0; server < count; ++server) {
      const ShardRange range = ShardMap{count}.ShardsOf(server);
      EXPECT_EQ(std::exchange(next, range.end), range.begin);
      EXPECT_GE(range.size(), kShardCount / count);
    }
    EXPECT_EQ(next, kShardCount);
  }
  int on_first = 0;
  for (Key key = 0; key < 3000; ++key)
    on_first += ShardMap{3}.ShardsOf(0).contains(ShardOf(key)) ? 1 : 0;
  EXPECT_NEAR(on_first, 1000, 100);
}

TEST(ShardOrder, SortsDistinctKeysAndSumsRepeats) {
  const std::vector<Key> keys = {0, 1, 42, 1, 0, 1};  // In shards 904, 580 and 759.
  const ShardOrder order(keys);
  const std::span<const Key> sorted = order.keys().As<Key>();
  EXPECT_THAT(sorted, ElementsAre(1, 42, 0));
  EXPECT_THAT(order.inverse(), ElementsAre(2, 0, 1, 0, 2, 0));
  EXPECT_EQ(order.StartOf(760), 2U);
  EXPECT_EQ(FindShardStart(sorted, 759), 1U);
  std::vector<float> sums(3);
  order.SumRows(std::vector<float>{1, 2, 4, 8, 16, 32}, 1, /*first=*/0, sums);
  EXPECT_THAT(sums, ElementsAre(42, 4, 17));
  order.SumRows(std::vector<float>{1, 2, 4, 8, 16, 32}, 1, /*first=*/1, std::span(sums).first(2));
  EXPECT_THAT(sums, ElementsAre(4, 17, 17));
  EXPECT_TRUE(IsInShardOrder(sorted, {580, 905}));
  EXPECT_FALSE(IsInShardOrder(sorted, {581, 905}));
  EXPECT_FALSE(IsInShardOrder(sorted, {580, 904}));
  EXPECT_FALSE(IsInShardOrder(keys, ShardRange()));
}

TEST(ShardOrder, FindsEachKeyOnceInBatchesOfAnySizeAndCanOrderJustThose) {
  for (const uint64_t size : {0, 1, 700, 50000}) {
    std::vector<Key> keys(size);
    for (uint64_t i = 0; i < size; ++i) keys[i] = Mix(i) % (i % 2 == 0 ? 40 : size);
    ShardOrder order(keys);
    const std::span<const Key> sorted = order.keys().As<Key>();
    ASSERT_EQ(sorted.size(), std::set(keys.begin(), keys.end()).size());
    EXPECT_TRUE(IsInShardOrder(sorted, ShardRange()));
    for (uint32_t shard = 0; shard <= kShardCount; ++shard)
      ASSERT_EQ(order.StartOf(shard), FindShardStart(sorted, shard));
    std::vector<float> uses(sorted.size());
    order.SumRows(std::vector<float>(size, 1), 1, /*first=*/0, uses);

    const std::vector<uint32_t> inverse = order.TakeInverse();
    std::vector<float> expected(sorted.size());
    for (uint64_t i = 0; i < size; ++i) {
      ASSERT_EQ(sorted[inverse[i]], keys[i]);
      ++expected[inverse[i]];
    }
    EXPECT_EQ(uses, expected);

    EXPECT_EQ(order.inverse().size(), sorted.size());
    const size_t first = order.StartOf(kShardCount / 2);
    std::vector<float> rest(sorted.size() - first);
    order.SumRows(uses, 1, first, rest);
    std::fill(uses.begin() + first, uses.end(), 0);
    order.SpreadRows(first, rest, 1, uses);
    order.FillRepeats(1, uses);
    EXPECT_EQ(uses, expected);
  }
}

TEST(TableSpec, AttachingShowsWhatDiffersButAllowsAnotherRate) {
  const TableSpec has{"t", 8, Optimizer::Default(OptimizerKind::kAdam),
                      Initializer::Uniform(-1, 1, 0)};
  TableSpec wanted = has;
  wanted.optimizer.lr = 5;
  Must(has.CheckAttach(wanted));
  wanted.dim = 16;
  wanted.optimizer.kind = OptimizerKind::kSgd;
  wanted.initializer.seed = 1;
  EXPECT_TRUE(
      FailsWith(has.CheckAttach(wanted), "dim 8, not dim 16", "adam(", "not sgd(", "seed=1"));
}

TEST(TableSpec, SurvivesEncodingAndIsCheckedAfterIt) {
  TableSpec spec{
      "t", 8, {OptimizerKind::kFtrl, 1, 2, 3, 4, 0.5, 0.6, 7, 8, 9}, Initializer::Normal(1, 2, 3)};
  EXPECT_EQ(Must(DecodeSpec(EncodeSpec(spec).get())), spec);
  spec.optimizer.lr = std::nan("");
  EXPECT_TRUE(FailsWith(DecodeSpec(EncodeSpec(spec).get()), "lr must be"));
  EXPECT_TRUE(FailsWith(TableSpec{"t", 0}.Validate(), "dim must be"));
  EXPECT_TRUE(
      FailsWith(TableSpec{"t", 1, {OptimizerKind::kAdagrad}}.Validate(), "eps must be above 0"));
  EXPECT_TRUE(
      FailsWith(TableSpec{"t", 1, {}, Initializer::Uniform(1, 0, 0)}.Validate(), "no valid range"));
}

TEST(TableSpec, AnInitialAccumulatorStandsInForEpsInAdagradButNotInAdam) {
  TableSpec spec{
      "t", 1, {.kind = OptimizerKind::kAdagrad, .eps = 0, .initial_accumulator_value = 1}};
  Must(spec.Validate());
  spec.optimizer.kind = OptimizerKind::kAdam;
  EXPECT_TRUE(FailsWith(spec.Validate(), "eps must be above 0"));
  spec.optimizer.eps = 1e-8;
  Must(spec.Validate());
}

}  // namespace
}  // namespace parashard
