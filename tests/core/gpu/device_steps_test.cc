// What a step asks of its device, and the built-in models' steps when that lacks memory.

#include <numeric>

#include "gpu/model/model_steps.h"
#include "tests/support/cluster/stored_tables.h"
#include "tests/support/gpu/pass_trainers.h"
#include "tests/support/reference_model.h"

namespace parashard {
namespace {

constexpr size_t kBatchSize = 8;
constexpr size_t kKeys = 200;
constexpr uint64_t kAmple = 1 << 30;

// Each slot of a sample has one id, or if they are `ragged`, up to three.
struct Data {
  Data(size_t count, uint32_t slots, uint64_t seed, bool is_ragged = false) : block(0, slots) {
    Random random(seed);
    for (uint32_t row = 0; row < count; ++row) {
      for (uint32_t slot = 0; slot < slots; ++slot) {
        for (const Key id : DrawKeys(random, is_ragged ? random.Below(4) : 1, kKeys))
          block.AddId(id);
        block.EndSlot();
      }
      block.EndSample(random.Below(2), 1);
      order.push_back({0, row});
    }
  }

  BatchPlan samples() const { return {nullptr, {&block, 1}, order, {kBatchSize}}; }

  Samples block;
  std::vector<SampleRef> order;
};

Device::Counts Since(const Device& device, Device::Counts before) {
  return {device.counts().launches - before.launches, device.counts().waits - before.waits};
}

// Of a step of layers, each on a slot of its own. Trainer 0's.
Device::Counts CountLayerStep(uint32_t trainers, uint32_t slots, bool shares_a_table) {
  constexpr uint32_t kDim = 6;
  PassTrainers all(trainers);
  PassShape shape{.memory = kAmple};
  for (uint32_t slot = 0; slot < slots; ++slot) {
    if (slot == 0 || !shares_a_table) {
      shape.tables.push_back({{absl::StrCat("t", slot), kDim, {.lr = 0.1}}});
      Must(all.cluster().NewClient()->tables.CreateTable(shape.tables.back().spec));
    }
    shape.tables.back().slots.push_back(slot);
  }
  return InParallel(trainers, [&](uint32_t rank) {
    const Data data(kBatchSize, slots, rank);
    const auto pass = Must(all.Begin(rank, shape, data.samples()));
    PassCache& cache = pass->cache();
    const Device::Counts before = cache.device().counts();
    std::vector<std::vector<float>> pooled(slots, std::vector<float>(kBatchSize * kDim));
    std::vector<Feature> features;
    features.reserve(slots);
    for (uint32_t slot = 0; slot < slots; ++slot) {
      features.push_back({.table = shares_a_table ? 0 : slot,
                          .ids = &data.block.ids[slot],
                          .id_stride = slots,
                          .bags = {kBatchSize, kBatchSize},
                          .pooled = pooled[slot].data()});
    }
    Lookups lookups = Must(cache.Locate(features));
    Must(cache.Fetch(lookups, OnMissing::kInitialValue, nullptr));
    std::vector<Lookup*> each;
    std::vector<PooledGradients> gradients;
    for (Lookup& lookup : lookups.each) {
      gradients.push_back({pooled[each.size()].data(), kDim});
      each.push_back(&lookup);
    }
    Must(Lookup::Keep(cache.device(), each, gradients));
    std::vector<IdList> lists;
    lists.reserve(slots);
    for (Lookup* lookup : each) lists.push_back(lookup->TakeGradients(nullptr, 1));
    Must(cache.Prepare(lists, {}, PassCache::Checks::kAll));
    Must(pass->AgreeOnStep({}, nullptr));
    Must(cache.Step(1, 1, nullptr));
    const Device::Counts counts = Since(cache.device(), before);
    Must(pass->End(nullptr));
    return counts;
  })[0];
}

TEST(LayerStep, TakesAsManyLaunchesAndWaitsWhateverItsSlots) {
  for (const uint32_t trainers : {1, 2}) {
    const Device::Counts of_one = CountLayerStep(trainers, 1, false);
    // Locate, pool, keep, list, sort, three levels of blocks, and update.
    if (trainers == 1) {
      EXPECT_EQ(of_one, (Device::Counts{9, 1}));
    }
    for (const uint32_t slots : {2, 26, 64}) {
      for (const bool shares_a_table : {false, true}) {
        EXPECT_EQ(CountLayerStep(trainers, slots, shares_a_table), of_one)
            << trainers << " trainers, " << slots << " slots";
      }
    }
  }
}

// DeepFM on servers of its own.
class BuiltIn {
 public:
  struct Result {
    std::vector<float> outputs;          // Trainer 0's.
    std::vector<Device::Counts> counts;  // Of each of its steps.
    uint64_t parts;
  };

  BuiltIn(uint32_t trainers, uint32_t slots)
      : all(trainers),
        trainers_(trainers),
        schema_(SchemaOf(slots, 0)),
        layout_({ModelType::kDeepFm, Loss::kLogistic, 3, {5}}, schema_),
        tables_(layout_.Tables(Optimizer::Default(OptimizerKind::kAdagrad),
                               Optimizer::Default(OptimizerKind::kAdam), 1)) {
    for (const TableSpec& spec : tables_) Must(reader_->tables.CreateTable(spec));
    const std::vector<float> dense = layout_.InitialDense(1);
    Must(reader_->tables.Insert(tables_[1], layout_.DenseKeys(), dense, OnConflict::kOverwrite));
  }

  Result Train(size_t samples, bool is_ragged, uint64_t memory = kAmple) {
    std::vector<uint32_t> slots(schema_.slots.size());
    std::iota(slots.begin(), slots.end(), 0);
    return InParallel(trainers_, [&](uint32_t rank) {
      const Data data(samples / (1 + rank), slots.size(), rank, is_ragged);
      const BatchPlan own = data.samples();
      const auto pass = Must(all.Begin(rank, {{{tables_[0], slots}, {tables_[1]}}, memory}, own));
      const Device& device = all.ranks(rank).device();
      Result result;
      ModelSteps steps(*pass, layout_, Loss::kLogistic);
      const auto emit = [&](const Batch&, std::span<const float> outputs) {
        result.outputs.insert(result.outputs.end(), outputs.begin(), outputs.end());
        return absl::OkStatus();
      };
      for (uint64_t step = 0; step < pass->steps(); ++step) {
        const Device::Counts before = device.counts();
        Must(steps.Step(Batch::Gather(schema_, own.blocks, own.OfStep(step), Batch::Ids::kRaw),
                        emit, nullptr));
        result.counts.push_back(Since(device, before));
      }
      Must(steps.Finish(emit));
      Must(pass->End(nullptr));
      result.parts = pass->part() + 1;
      return result;
    })[0];
  }

  std::vector<float> Rows() {
    std::vector<float> rows = Pulled(reader_->tables, tables_[0], KeyRange(0, kKeys));
    const std::vector<float> dense = Pulled(reader_->tables, tables_[1], layout_.DenseKeys());
    rows.insert(rows.end(), dense.begin(), dense.end());
    return rows;
  }

  PassTrainers all;

 private:
  const uint32_t trainers_;
  const Schema schema_;
  const ModelLayout layout_;
  const std::vector<TableSpec> tables_;
  const std::unique_ptr<FakeCluster::Client> reader_ = all.cluster().NewClient();
};

TEST(BuiltInStep, IsOneGraphBetweenTwoCopiesAndWaitsOnlyForAnOlderStep) {
  for (const uint32_t slots : {1, 26, 100}) {
    const auto counts = BuiltIn(1, slots).Train(10 * kBatchSize, false).counts;
    for (size_t step = 1; step < counts.size(); ++step) {
      EXPECT_EQ(counts[step], (Device::Counts{3, step < 4 ? 0U : 1U})) << slots << " slots";
    }
  }
}

TEST(BuiltInStep, OfTwoTrainersTakesAsManyLaunchesAndWaitsWhateverItsSlots) {
  EXPECT_EQ(BuiltIn(2, 26).Train(10 * kBatchSize, false).counts,
            BuiltIn(2, 2).Train(10 * kBatchSize, false).counts);
}

// In parts of one step, none is captured.
TEST(BuiltInStep, GivesTheSameBitsWithAndWithoutAGraph) {
  BuiltIn whole(1, 3);
  BuiltIn split(1, 3);
  const BuiltIn::Result captured = whole.Train(163, true);
  const BuiltIn::Result direct = split.Train(163, true, 1);
  EXPECT_GT(std::ranges::count(captured.counts, 3U, &Device::Counts::launches), 10);
  EXPECT_EQ(direct.parts, 21U);
  EXPECT_EQ(captured.outputs.size(), 163U);
  EXPECT_EQ(captured.outputs, direct.outputs);
  EXPECT_EQ(whole.Rows(), split.Rows());
}

TEST(BuiltInStep, GivesTheSameBitsWhicheverAllocationFails) {
  for (const uint32_t trainers : {1, 2}) {
    BuiltIn ample(trainers, 2);
    BuiltIn scarce(trainers, 2);
    // This goes through the start of a pass, its first step, and the capture of its second.
    for (uint64_t before = 0; before < 75; ++before) {
      SCOPED_TRACE(absl::StrCat("allocation ", before, " with ", trainers, " trainers"));
      scarce.all.ForgetMemoryLimits();
      scarce.all.backend(trainers - 1).FailOnceAfter(before);
      ASSERT_EQ(scarce.Train(43, false).outputs, ample.Train(43, false).outputs);
      ASSERT_TRUE(scarce.all.backend(trainers - 1).has_failed());
    }
    EXPECT_EQ(scarce.Rows(), ample.Rows());
  }
}

}  // namespace
}  // namespace parashard
