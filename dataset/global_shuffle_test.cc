#include "dataset/global_shuffle.h"

#include <latch>
#include <numeric>

#include "communicator/collective/world.h"
#include "tests/support/fake_world.h"
#include "tests/support/in_parallel.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr uint32_t kRanks = 3;
constexpr Key kBlockSize = 6;

// Each sample's only id is its number.
std::vector<Samples> Blocks(Key first, Key end) {
  std::vector<Samples> blocks;
  for (Key id = first * kBlockSize; id < end * kBlockSize; ++id) {
    if (id % kBlockSize == 0) blocks.emplace_back(0, 1);
    blocks.back().AddId(id, 1);
    blocks.back().EndSlot();
    blocks.back().EndSample(0, 1);
  }
  return blocks;
}

TEST(GlobalShuffle, GoesOnUntilTheRankWithTheMostRoundsHasEnded) {
  constexpr Key kFirstBlocks[] = {0, 5, 5, 7};
  FakeWorld network;
  std::latch finished(kRanks);
  const auto shares = InParallel(kRanks, [&](uint32_t rank) {
    const PeerSettings settings{rank, kRanks, Endpoint{"rank0", 1},
                                Endpoint{absl::StrCat("rank", rank), 1}};
    const auto world = Must(World::Join(network.NewProcess().runtime, settings, nullptr));
    std::vector<Samples> blocks = Blocks(kFirstBlocks[rank], kFirstBlocks[rank + 1]);
    Must(GlobalShuffle(world->all(), blocks, Samples(0, 1), rank, nullptr, /*round_bytes=*/1));
    finished.arrive_and_wait();
    return blocks;
  });

  std::vector<Key> ids;
  for (const std::vector<Samples>& blocks : shares) {
    // A round takes one block of each rank that has any left.
    EXPECT_EQ(blocks.size(), kFirstBlocks[kRanks]);
    for (const Samples& block : blocks) {
      EXPECT_EQ(block.size(), kBlockSize / kRanks);
      ids.insert(ids.end(), block.ids.begin(), block.ids.end());
    }
  }
  std::vector<Key> all(kFirstBlocks[kRanks] * kBlockSize);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_THAT(ids, testing::UnorderedElementsAreArray(all));
}

}  // namespace
}  // namespace parashard
