// Passes of several trainers, over the host's collectives and over a stand-in for NCCL.

#include <map>

#include "gpu/bags.h"
#include "gpu/device/host_backend.h"
#include "gpu/split_pass.h"
#include "table/table.h"
#include "tests/support/fake_cluster.h"
#include "tests/support/fake_links.h"
#include "tests/support/in_parallel.h"
#include "tests/support/stored_tables.h"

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
  Passes() {
    Must(reader_->tables.CreateTable(spec_));
    for (uint32_t rank = 0; rank < trainers_; ++rank) {
      clients_.push_back(cluster_.NewClient());
      devices_.push_back(std::get<1>(GetParam()) ? links_.NewDevice()
                                                 : Device(std::make_shared<HostBackend>()));
    }
    worlds_ = InParallel(trainers_, [&](uint32_t rank) {
      const PeerSettings settings{rank, trainers_, Endpoint{"rank0", 1},
                                  Endpoint{absl::StrCat("rank", rank), 1}};
      return Must(World::Join(clients_[rank]->process.runtime, settings));
    });
    ranks_ = InParallel(trainers_, [&](uint32_t rank) {
      return Must(PassRanks::Join(devices_[rank], worlds_[rank].get(), nullptr));
    });
  }

  static absl::Status Step(PassCache& cache, const std::vector<Key>& ids) {
    const Device& device = cache.device();
    StepShare share;
    if (!ids.empty()) {
      PS_ASSIGN_OR_RETURN(Lookup lookup, cache.Locate(0, device.Upload(ids), std::nullopt));
      PS_RETURN_IF_ERROR(cache.Fetch(0, lookup, Missing::kInitialValue, nullptr));
      const auto rows = device.Allocate<float>(ids.size() * kDim);
      Must(Bags::Of(device, lookup.indexes, {ids.size()})).Pool(lookup.rows, kDim, rows.data());
      share.sums = {Must(cache.Sum(0, lookup, {.values = rows.data(), .dim = kDim}))};
    }
    PS_RETURN_IF_ERROR(cache.Meet(share, nullptr).status());
    return cache.Step(1, nullptr);
  }

  // Gives the number of parts.
  absl::StatusOr<uint64_t> Train(uint32_t rank, const Data& data, uint64_t memory,
                                 bool ends = true) {
    PS_ASSIGN_OR_RETURN(
        const auto pass,
        SplitPass::Begin(*ranks_[rank], clients_[rank]->tables, {{{spec_, {0}}}, memory},
                         {nullptr, {&data.block, 1}, data.order, kBatchSize}, nullptr, nullptr));
    for (uint64_t step = 0; step < pass->steps(); ++step) {
      PS_RETURN_IF_ERROR(Step(pass->cache(), data.IdsOf(step)));
      PS_RETURN_IF_ERROR(pass->Advance(nullptr));
    }
    if (ends) PS_RETURN_IF_ERROR(pass->End(nullptr));
    return pass->part() + 1;
  }

  void TrainTheReference(const std::vector<Data>& all) {
    for (uint64_t step = 0; step < 100; ++step) {
      std::map<Key, float> shows;
      for (const Data& data : all) {
        for (const Key id : data.IdsOf(step)) ++shows[id];
      }
      for (const auto& [key, count] : shows) {
        std::vector<float> row(kDim);
        const Counts counts{count, 0};
        reference_.Pull({&key, 1}, Missing::kInitialValue, row);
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
    reference_.Pull(KeyRange(0, kKeys), Missing::kZeros, expected);
    EXPECT_THAT(Pulled(reader_->tables, spec_, KeyRange(0, kKeys), Missing::kZeros),
                testing::Pointwise(testing::FloatNear(1e-5), expected));
    const TableInfo info = Must(reader_->tables.Describe())[0];
    EXPECT_EQ((Census{info.rows, info.candidates}), reference_.census());
  }

  const uint32_t trainers_ = std::get<0>(GetParam());
  const TableSpec spec_{
      "t", kDim,    Optimizer::Default(OptimizerKind::kAdagrad), Initializer::Uniform(1, 2, 3),
      0,   {2, 0.8}};
  Table reference_{spec_};
  FakeCluster cluster_{2};
  FakeLinks links_;
  std::unique_ptr<FakeCluster::Client> reader_ = cluster_.NewClient();
  std::vector<std::unique_ptr<FakeCluster::Client>> clients_;
  std::vector<Device> devices_;
  std::vector<std::unique_ptr<World>> worlds_;
  std::vector<std::unique_ptr<PassRanks>> ranks_;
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
  ranks_.back()->Abort(absl::InternalError("its card fell out"));
  InParallel(trainers_ - 1, [&](uint32_t rank) {
    EXPECT_TRUE(FailsWith(Train(rank, all[rank], kAmple), "has left the pass: its card fell out"));
    return true;
  });
}

INSTANTIATE_TEST_SUITE_P(All, Passes, testing::Combine(testing::Range(1U, 4U), testing::Bool()));

}  // namespace
}  // namespace parashard
