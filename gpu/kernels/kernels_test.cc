// The kernels' own bodies, in shuffled order, against references in double precision.

#include <map>

#include "gpu/model/device_model.h"
#include "gpu/table/cached_table.h"
#include "gpu/table/lookup.h"
#include "table/table.h"
#include "tests/support/gpu/shuffled_backend.h"
#include "tests/support/reference_model.h"
#include "tests/support/reference_row.h"

namespace parashard {
namespace {

using kernels::kNoIndex;
using kernels::Pair;
using kernels::Quad;
using testing::ElementsAre;
// By index: the gradient, the shows and the clicks.
using Sums = std::map<uint32_t, std::vector<double>>;

std::vector<Key> KeysByHash(size_t count) {
  std::vector<Key> keys(count);
  std::iota(keys.begin(), keys.end(), 100);
  std::ranges::sort(keys, {}, Mix);
  return keys;
}

class Kernel : public testing::Test {
 protected:
  std::vector<float> Normals(size_t count) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return random_.Normal(); });
    return values;
  }

  // A tenth are the padding.
  std::vector<uint32_t> DrawIndexes(size_t count, uint32_t limit) {
    std::vector<uint32_t> indexes(count);
    for (uint32_t& index : indexes)
      index = random_.Below(10) == 0 ? kNoIndex : random_.Below(limit);
    return indexes;
  }

  Indexes CountUp(size_t count) {
    std::vector<uint32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return device_.Upload(numbers);
  }

  // Pads each row with zeros.
  DeviceArray<Quad> UploadRows(const std::vector<float>& rows, uint32_t dim) {
    std::vector<float> padded(rows.size() / dim * PaddedToFour(dim));
    for (size_t i = 0; i < rows.size(); ++i)
      padded[i / dim * PaddedToFour(dim) + i % dim] = rows[i];
    return DeviceArray<Quad>(device_.Upload(padded).buffer());
  }

  IdList ListOf(size_t table, const std::vector<uint32_t>& indexes,
                const std::vector<float>& gradients, uint32_t dim) {
    const DeviceArray<Quad> values = UploadRows(gradients, dim);
    return {table,   device_.Upload(indexes), {values.data()}, indexes.size(),
            nullptr, {values.buffer()}};
  }

  Grouping Group(std::vector<Grouping::Table> tables, std::vector<IdList> lists) {
    Grouping grouping(device_, std::move(tables), std::move(lists));
    grouping.List();
    grouping.Sort();
    grouping.SumBlocks();
    grouping.NumberRuns();
    return grouping;
  }

  Sums SumsOf(const Grouping& grouping, size_t table, uint32_t dim, float largest = 1e15) {
    const kernels::Runs& runs = grouping.runs(table);
    const kernels::RunNumbers numbers = grouping.run_numbers(table);
    const size_t count = numbers.Before(runs.count);
    const size_t size = 4 * kernels::SumQuads(dim);
    const auto sums = device_.Allocate<float>(count * size);
    const auto listed = device_.Allocate<uint32_t>(count);
    Launch(device_, runs.count, 1,
           kernels::ListRuns{runs, numbers, CountUp(runs.row_count).data(), listed.data()});
    Launch(
        device_, runs.count, runs.quads,
        kernels::SumRuns{runs, numbers, largest, reinterpret_cast<Quad*>(sums.data()), &faults_});
    Sums found;
    for (size_t run = 0; run < count; ++run) {
      const float* sum = sums.data() + run * size;
      std::vector<double>& values = found[listed.data()[run]] = {sum, sum + dim};
      values.insert(values.end(), sum + size - 4, sum + size - 2);
    }
    return found;
  }

  static void ExpectSums(const Sums& actual, const Sums& expected, uint32_t dim) {
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto& [index, values] : expected) {
      const std::vector<double>& sum = actual.at(index);
      for (uint32_t k = 0; k < dim; ++k) {
        ASSERT_NEAR(sum[k], values[k], 1e-5 * std::sqrt(values[dim])) << "row " << index;
      }
      ASSERT_EQ(sum[dim], values[dim]);
      ASSERT_EQ(sum[dim + 1], values[dim + 1]);
    }
  }

  // Fills a cached table as a fetch from `table` would.
  CachedTable Cache(const Table& table, const std::vector<Key>& keys) {
    CachedTable cached(device_, table.spec(), std::make_shared<std::vector<Key>>(keys));
    std::vector<float> rows(keys.size() * cached.whole_row_size());
    std::vector<KeyStats> stats(keys.size());
    table.Read(keys, rows, cached.whole_row_size(), stats);
    cached.Import(device_.Upload(rows), CountUp(keys.size()));
    return cached;
  }

  std::vector<float> WholeRows(const CachedTable& cached) {
    const auto rows = device_.Allocate<float>(cached.size() * cached.whole_row_size());
    cached.Export(CountUp(cached.size()), rows);
    return Must(device_.Download(rows));
  }

  void Step(const CachedTable& cached, const std::vector<uint32_t>& indexes,
            const std::vector<float>& gradients, float scale) {
    const TableSpec& spec = cached.spec();
    const Grouping grouping =
        Group({{cached.size(), spec.dim}}, {ListOf(0, indexes, gradients, spec.dim)});
    LaunchUpdates(device_, {{cached.Update(grouping.runs(0), scale, spec.optimizer.lr)}});
  }

  Lookup Locate(const std::vector<Key>& keys, uint32_t dim, const Feature& feature) {
    const KeyIndex index(device_, keys, device_.Upload(keys));
    return Must(Lookup::Locate(device_, {{{&index, dim, &faults_}}}, {&feature, 1}))[0];
  }

  kernels::Faults faults_{};
  Random random_{1};
  Device device_{std::make_shared<ShuffledBackend>(2)};
};

void Add(std::vector<double>& sum, const float* gradient, uint32_t dim, double weight,
         double click) {
  sum.resize(dim + 2);
  for (uint32_t k = 0; k < dim; ++k) sum[k] += weight * gradient[k];
  sum[dim] += 1;
  sum[dim + 1] += click;
}

using KernelDeathTest = Kernel;

TEST_F(KernelDeathTest, TheSanitizerSeesIntoTheBodies) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "AddressSanitizer cannot run beside ThreadSanitizer";
#endif
  const Table table({"t", 4, {.lr = 1}});
  const CachedTable cached = Cache(table, {1, 2});
  EXPECT_DEATH(Step(cached, {0, 1}, Normals(4), 1), "heap-buffer-overflow");
}

TEST_F(Kernel, CountsGoOnWhereAFloatLacksSomeWholeNumbers) {
  constexpr float kStart = 1 << 25;
  const Table table({"t", 4, {.lr = 1}});
  const CachedTable cached = Cache(table, {1});
  cached.Import(device_.Upload(std::vector<float>{0, 0, 0, 0, kStart, 0, 1, 0}), CountUp(1));
  for (int step = 0; step < 400; ++step) Step(cached, {0}, {0, 0, 0, 0}, 1);
  EXPECT_NEAR(WholeRows(cached)[4], kStart + 400, 150);
}

TEST_F(Kernel, LocatesEveryKeyAndReportsAnUnknownId) {
  for (const size_t count : {0, 2, 3, 1000}) {
    const std::vector<Key> keys = KeysByHash(count);
    std::vector<uint32_t> places = count > 0 ? DrawIndexes(3000, count) : std::vector<uint32_t>();
    places.push_back(kNoIndex);
    std::vector<Key> ids;
    for (const uint32_t place : places) {
      ids.insert(ids.end(), {place == kNoIndex ? UINT64_MAX : keys[place], 1});
    }
    const auto size = static_cast<uint32_t>(places.size());
    Feature feature{0, ids.data(), /*id_stride=*/2, {size, size}, nullptr, UINT64_MAX};
    faults_ = {};
    EXPECT_EQ(Must(device_.Download(Locate(keys, 1, feature).indexes())), places);
    EXPECT_EQ(faults_.has_unknown_id, 0U);
    feature.padding.reset();
    EXPECT_EQ(Must(device_.Download(Locate(keys, 1, feature).indexes())), places);
    EXPECT_EQ(faults_.has_unknown_id, 1U);
    EXPECT_EQ(faults_.unknown_id, UINT64_MAX);
  }
}

TEST_F(Kernel, SumsAllTablesInOneSortAlsoIfARowIsVeryHot) {
  struct Case {
    size_t ids;
    uint32_t rows, dim, hot_percent, lists;
  };
  const std::vector<Case> cases = {{999, 256, 7, 0, 3},   {0, 4, 4, 0, 1},
                                   {1, 1, 1, 100, 1},     {5000, 4096, 16, 60, 70},
                                   {70'000, 9, 3, 90, 2}, {200'000, 3, 1, 95, 1}};
  std::vector<Grouping::Table> tables;
  std::vector<IdList> lists;
  std::vector<Sums> expected(cases.size());
  for (const auto [ids, rows, dim, hot_percent, list_count] : cases) {
    for (uint32_t list = 0; list < list_count; ++list) {
      std::vector<uint32_t> indexes = DrawIndexes(ids / list_count, rows);
      const std::vector<float> gradients = Normals(indexes.size() * dim);
      for (size_t id = 0; id < indexes.size(); ++id) {
        if (random_.Below(100) < hot_percent) indexes[id] = rows / 2;
        if (indexes[id] == kNoIndex) continue;
        Add(expected[tables.size()][indexes[id]], &gradients[id * dim], dim, 1, 0);
      }
      lists.insert(lists.begin(), ListOf(tables.size(), indexes, gradients, dim));
    }
    tables.push_back({rows, dim});
  }
  const Grouping grouping = Group(tables, lists);
  const Grouping in_another_order = Group(tables, lists);
  for (size_t table = 0; table < cases.size(); ++table) {
    const Sums sums = SumsOf(grouping, table, cases[table].dim);
    ExpectSums(sums, expected[table], cases[table].dim);
    EXPECT_EQ(SumsOf(in_another_order, table, cases[table].dim), sums);
  }
  EXPECT_EQ(faults_.bad_sum, 0U);
}

TEST_F(Kernel, PaddingAloneHasNoSums) {
  const IdList list = ListOf(0, std::vector(64, kNoIndex), Normals(64), 1);
  ExpectSums(SumsOf(Group({{0, 1}}, {list}), 0, 1), {}, 1);
}

TEST_F(Kernel, CountsAndNumbersATablesRuns) {
  const Grouping grouping = Group(
      {{3, 1}, {9, 1}},
      {ListOf(0, {2, 2, 0}, Normals(3), 1), ListOf(1, {4, 2, kNoIndex, 1, 2}, Normals(5), 1)});
  const auto limits = device_.Upload<uint32_t>({0, 1, 2, 3, 9});
  const auto results = device_.Allocate<uint32_t>(5);
  const kernels::RunNumbers numbers = grouping.run_numbers(1);
  Launch(device_, 5, 1,
         kernels::CountRuns{grouping.runs(1), numbers, limits.data(), results.data()});
  EXPECT_THAT(Must(device_.Download(results)), ElementsAre(0, 0, 1, 2, 3));
  const auto listed = device_.Allocate<uint32_t>(3);
  Launch(
      device_, 5, 1,
      kernels::ListRuns{grouping.runs(1), numbers, limits.data(), listed.data(), results.data()});
  EXPECT_THAT(Must(device_.Download(listed)), ElementsAre(1, 2, 9));
  EXPECT_THAT(Must(device_.Download(results)), ElementsAre(2, 1, kNoIndex, 0, 1));
}

TEST_F(Kernel, PoolsBagsAndSumsTheirGradients) {
  constexpr uint32_t kRows = 50, kBags = 200;
  const std::vector<Key> keys = KeysByHash(kRows);
  enum Mode { kSum, kWeighted, kMean };
  for (const auto& [dim, has_offsets] : {std::pair{1U, true}, {4, false}, {6, true}, {33, false}}) {
    for (const Mode mode : {kSum, kWeighted, kMean}) {
      std::vector<int64_t> bounds = {0};
      std::vector<float> clicks;
      while (clicks.size() < kBags) {
        bounds.push_back(bounds.back() + (has_offsets ? random_.Below(11) : 5));
        clicks.push_back(random_.Below(2));
      }
      const std::vector<uint32_t> places = DrawIndexes(bounds.back(), kRows);
      std::vector<Key> ids(places.size());
      std::ranges::transform(places, ids.begin(),
                             [&](uint32_t place) { return place == kNoIndex ? 7 : keys[place]; });
      const std::vector<float> rows = Normals(size_t{kRows} * dim);
      const std::vector<float> weights = Normals(places.size());
      const std::vector<float> gradients = Normals(size_t{kBags} * dim);
      std::vector<float> pooled(gradients.size(), NAN);

      const std::vector<int64_t> starts(bounds.begin(), bounds.end() - 1);
      Lookup lookup = Locate(keys, dim,
                             {.ids = ids.data(),
                              .bags = {static_cast<uint32_t>(ids.size()), kBags, 5,
                                       has_offsets ? starts.data() : nullptr},
                              .padding = 7,
                              .weights = mode == kWeighted ? weights.data() : nullptr,
                              .is_mean = mode == kMean,
                              .pooled = pooled.data()});
      const DeviceArray<Quad> uploaded = UploadRows(rows, dim);
      lookup.SetRows({uploaded.data(), kernels::QuadsOf(dim), lookup.indexes().data()});
      Lookup::Pool(device_, {&lookup, 1});
      // It gets the gradients, and then the same again as the columns of their transpose.
      std::vector<float> transposed(gradients.size());
      for (size_t i = 0; i < gradients.size(); ++i) {
        transposed[i % dim * kBags + i / dim] = gradients[i];
      }
      Must(Lookup::Keep(device_, {{&lookup}}, {{{gradients.data(), dim}}}));
      Must(Lookup::Keep(device_, {{&lookup}}, {{{transposed.data(), 1, kBags}}}));

      Sums expected;
      for (size_t bag = 0; bag < kBags; ++bag) {
        const auto first = places.begin() + bounds[bag];
        const auto last = places.begin() + bounds[bag + 1];
        const double count = last - first - std::count(first, last, kNoIndex);
        std::vector<double> sum(dim);
        for (int64_t id = bounds[bag]; id < bounds[bag + 1]; ++id) {
          if (places[id] == kNoIndex) continue;
          const double weight = mode == kWeighted ? weights[id] : mode == kMean ? 1 / count : 1;
          Add(sum, &rows[size_t{places[id]} * dim], dim, weight, 0);
          Add(expected[places[id]], &gradients[bag * dim], dim, 2 * weight, clicks[bag]);
        }
        for (uint32_t k = 0; k < dim; ++k) ASSERT_NEAR(pooled[bag * dim + k], sum[k], 1e-5);
      }
      const Grouping grouping =
          Group({{kRows, dim, &faults_, 1e15}}, {lookup.TakeGradients(clicks.data(), 1)});
      ExpectSums(SumsOf(grouping, 0, dim), expected, dim);
    }
  }
  EXPECT_EQ(faults_.has_unknown_id | faults_.bad_bag | faults_.may_overflow, 0U);
}

TEST_F(Kernel, ReportsOffsetsThatDoNotCutTheIdsAndStaysInBounds) {
  const std::vector<Key> ids(3, 100);
  const DeviceArray<Quad> row = UploadRows({1}, 1);
  for (const std::vector<int64_t>& bounds : {std::vector<int64_t>{1, 3},
                                             {0, 2},
                                             {0, 4},
                                             {0, 9, 3},
                                             {0, -1, 3},
                                             {INT64_MIN, INT64_MAX, 3}}) {
    const uint32_t bags = bounds.size() - 1;
    std::vector<float> pooled(bags);
    faults_ = {};
    Lookup lookup = Locate(
        {100}, 1,
        {.ids = ids.data(), .bags = {3, bags, 1, bounds.data(), true}, .pooled = pooled.data()});
    lookup.SetRows({row.data(), 1, lookup.indexes().data()});
    Lookup::Pool(device_, {&lookup, 1});
    EXPECT_EQ(Pair::Of(faults_.bad_bag).second, 3U);
    Must(Lookup::Keep(device_, {{&lookup}}, {{{pooled.data(), 1}}}));
    EXPECT_EQ(SumsOf(Group({{1, 1}}, {lookup.TakeGradients(nullptr, 1)}), 0, 1)[0][1], 3);
  }
}

TEST_F(Kernel, FlagsEverySumThatCouldBeOutOfRange) {
  struct Case {
    float gradient, weight, click;
    bool may_overflow, is_bad;
  };
  const std::vector<Key> ids(4, 100);
  for (const auto [gradient, weight, click, may_overflow, is_bad] :
       {Case{-1e6, 1e6, 1, false, false},
        {2e14, 1, 0, true, false},
        {-3e14, 1, 0, true, true},
        {1000, 3e11, 0, true, true},
        {NAN, 1, 0, true, true},
        {INFINITY, 0, 0, true, true},
        {0, NAN, 0, true, true},
        {1, 1, 1.5, true, true},
        {1, 1, NAN, true, true}}) {
    SCOPED_TRACE(absl::StrCat(gradient, " ", weight, " ", click));
    faults_ = {};
    const std::vector<float> weights(4, weight);
    Lookup lookup =
        Locate({100}, 1, {.ids = ids.data(), .bags = {4, 1, 4}, .weights = weights.data()});
    Must(Lookup::Keep(device_, {{&lookup}}, {{{&gradient, 1}}}));
    SumsOf(Group({{1, 1, &faults_, 1e15}}, {lookup.TakeGradients(&click, 1)}), 0, 1);
    EXPECT_EQ(faults_.may_overflow != 0, may_overflow);
    EXPECT_EQ(faults_.bad_sum, is_bad ? Pair{}.word() : 0);
  }
}

TEST_F(Kernel, EveryRuleFollowsItsFormulaAndLeavesTheStateThatAServerWould) {
  const std::vector<Key> keys = {5, 6, 7};
  for (size_t kind = 0; kind < std::size(kOptimizerNames); ++kind) {
    for (const uint32_t dim : {1, 3, 4, 9, 16, 70, 261}) {
      SCOPED_TRACE(absl::StrCat(kOptimizerNames[kind], " of dim ", dim));
      const Optimizer optimizer = WithEverySetting(static_cast<OptimizerKind>(kind));
      Table table({"t", dim, optimizer, Initializer::Uniform(-1, 1, 0)});
      CachedTable cached = Cache(table, keys);
      std::vector<ReferenceRow> expected;
      std::vector<float> weights(dim);
      for (const Key key : keys) {
        table.Pull({&key, 1}, OnMissing::kInitialValue, weights);
        expected.push_back({optimizer, {weights.begin(), weights.end()}});
      }
      for (uint32_t step = 0; step < 40; ++step) {
        std::vector<uint32_t> indexes(1 + step % 3);
        std::iota(indexes.begin(), indexes.end(), 0);
        const std::vector<float> gradients = Normals(indexes.size() * dim);
        for (const size_t row : indexes) {
          std::vector<double> halves(dim);
          for (size_t k = 0; k < dim; ++k) halves[k] = gradients[row * dim + k] / 2.0;
          expected[row].Step(halves);
        }
        table.Push(std::span(keys).first(indexes.size()), {gradients, 0.5});
        Step(cached, indexes, gradients, 0.5);
      }
      const std::vector<float> rows = WholeRows(cached);
      for (size_t row = 0; row < keys.size(); ++row) {
        const float* values = &rows[row * cached.whole_row_size()];
        for (size_t k = 0; k < dim; ++k) ASSERT_NEAR(values[k], expected[row].w[k], 2e-5);
        for (size_t k = dim; k < table.spec().row_size(); ++k) {
          ASSERT_NEAR(values[k], table.Find(keys[row])->values()[k], 1e-4);
        }
      }
      cached.CheckRows(&faults_);
      ASSERT_EQ(faults_.bad_row, 0U);
    }
  }
}

TEST_F(Kernel, StepsRunsOfAnyLengthAsTheirSums) {
  const std::vector<Key> keys = {5, 6, 7, 8};
  std::vector<uint32_t> indexes = {0, 1, 1, 1};
  indexes.insert(indexes.end(), 31, 2);
  indexes.insert(indexes.end(), 2100, 3);
  for (const OptimizerKind kind : {OptimizerKind::kAdagrad, OptimizerKind::kRowwiseAdagrad}) {
    for (const uint32_t dim : {9, 16, 70, 261}) {
      SCOPED_TRACE(absl::StrCat(static_cast<int>(kind), " of dim ", dim));
      const Optimizer optimizer = WithEverySetting(kind);
      Table table({"t", dim, optimizer, Initializer::Uniform(0, 0, 0)});
      CachedTable cached = Cache(table, keys);
      const std::vector<float> gradients = Normals(indexes.size() * dim);
      std::vector sums(keys.size(), std::vector<double>(dim));
      for (size_t i = 0; i < gradients.size(); ++i)
        sums[indexes[i / dim]][i % dim] += gradients[i] / 64.0;
      Step(cached, indexes, gradients, 1.0F / 64);
      const std::vector<float> rows = WholeRows(cached);
      for (size_t row = 0; row < keys.size(); ++row) {
        ReferenceRow expected{optimizer, std::vector<double>(dim)};
        expected.Step(sums[row]);
        for (size_t k = 0; k < dim; ++k)
          ASSERT_NEAR(rows[row * cached.whole_row_size() + k], expected.w[k], 2e-5);
      }
    }
  }
}

TEST_F(Kernel, AdmitsTheKeysThatAServerWould) {
  constexpr uint32_t kDim = 2, kKeys = 300;
  std::vector<Key> keys(kKeys);
  std::iota(keys.begin(), keys.end(), 0);
  Table table({"t", kDim, {.lr = 0.5}, Initializer::Uniform(1, 2, 0), 0, {3, 0.5}});
  CachedTable cached = Cache(table, keys);
  for (int step = 0; step < 4; ++step) {
    const std::vector<uint32_t> indexes = DrawIndexes(kKeys, kKeys);
    for (const Key key : keys) {
      const float shows = std::ranges::count(indexes, key);
      const Counts counts{shows, 0};
      if (shows > 0) table.Push({&key, 1}, {std::vector(kDim, shows), 1, {&counts, 1}});
    }
    Step(cached, indexes, std::vector<float>(size_t{kKeys} * kDim, 1), 1);
  }
  ASSERT_GT(std::min(table.entry_counts().rows, table.entry_counts().candidates), 50U);
  for (const OnMissing missing : {OnMissing::kInitialValue, OnMissing::kZeros}) {
    std::vector<float> expected(size_t{kKeys} * kDim);
    table.Pull(keys, missing, expected);
    const auto weights = device_.Allocate<float>(expected.size());
    Launch(device_, kKeys, 1,
           kernels::PoolBags{.rows = cached.View(CountUp(kKeys), missing),
                             .bags = {kKeys, kKeys},
                             .width = kDim,
                             .pooled = weights.data()});
    EXPECT_EQ(Must(device_.Download(weights)), expected);
  }
}

TEST_F(Kernel, ReportsARowThatIsNotFinite) {
  const Table table({"t", 5, {.lr = 1}});
  const CachedTable cached = Cache(table, {10, 11, 12});
  std::vector<float> gradients(10, 1);
  gradients[9] = NAN;
  Step(cached, {0, 2}, gradients, 1);
  cached.CheckRows(&faults_);
  EXPECT_EQ(Pair::Of(faults_.bad_row).first, 2U);
}

TEST_F(Kernel, CopiesRangesOfAnyLength) {
  using kernels::CopyRanges;
  const Indexes from = CountUp(5000);
  const Indexes to = device_.Allocate<uint32_t>(from.size());
  const std::vector<CopyRanges::Range> ranges = {{from.data() + 4999, to.data(), 1, 0},
                                                 {from.data(), to.data() + 1, 1024, 1},
                                                 {from.data() + 1024, to.data() + 1025, 3975, 2}};
  Launch(device_, 6, CopyRanges::kLanes, CopyRanges{ranges.data(), 3});
  std::vector<uint32_t> expected = Must(device_.Download(from));
  std::ranges::rotate(expected, expected.end() - 1);
  EXPECT_EQ(Must(device_.Download(to)), expected);
}

TEST_F(Kernel, EveryModelAgreesWithFiniteDifferences) {
  for (int kind = 0; kind < 8; ++kind) {
    for (const auto& [slots, columns] : {std::pair{3, 2}, {1, 0}, {0, 2}}) {
      const ModelSpec spec{
          static_cast<ModelType>(kind / 2), static_cast<Loss>(kind % 2), 3, {5, 4}};
      const Schema schema = SchemaOf(slots, columns);
      const ModelLayout layout(spec, schema);
      const Batch batch = RandomBatch(schema, 9, random_);
      const BatchRows rows = RandomRows(layout, batch, random_);
      const uint32_t dim = layout.row_size();
      Batch with_raw_ids = batch;
      with_raw_ids.keys.resize(batch.rows.size());
      const DeviceBatch inputs(device_, layout, with_raw_ids);
      inputs.Pack(with_raw_ids, inputs.memory().data());
      const Indexes places = device_.Upload(batch.rows);
      const DeviceArray<Quad> sparse = UploadRows(rows[0], dim);
      const DeviceModel model(device_, layout, spec.loss, inputs,
                              {sparse.data(), kernels::QuadsOf(dim), places.data()},
                              device_.Upload(rows[1]));
      model.ComputeDenseGradients();
      BatchRows gradients = {std::vector<float>(rows[0].size()),
                             Must(device_.Download(model.dense_gradients()))};
      const IdList list{0, places, {.values = model.id_sums().data(), .are_sums = true}};
      for (const auto& [row, sum] : SumsOf(Group({{batch.keys.size(), dim}}, {list}), 0, dim)) {
        std::copy_n(sum.begin(), dim, &gradients[0][row * dim]);
      }
      ASSERT_EQ(faults_.bad_sum, 0U);
      CheckAgainstReference(spec, batch, layout, rows, Must(device_.Download(model.outputs())),
                            gradients, 1);
    }
  }
}

}  // namespace
}  // namespace parashard
