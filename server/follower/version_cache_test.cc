#include "server/follower/version_cache.h"

#include "checkpoint/convert/builder.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;

constexpr Seconds kLinger(60);
// Of versions as small as these.
constexpr size_t kRecent = 16;

class VersionCacheTest : public testing::Test {
 protected:
  // Gives the version's id.
  uint64_t Add() {
    const auto builder = Must(CheckpointBuilder::Begin(files_, scratch_ / "model"));
    Must(builder->Commit(0));
    const CheckpointReader version = Must(CheckpointReader::Open(files_, scratch_ / "model"));
    cache_.Add(Must(Weights::Read(version, ShardRange(), {}, nullptr)), Buffer());
    return version.manifest().id;
  }

  void Use(uint64_t id) {
    clock_.Advance(Seconds(1));
    EXPECT_TRUE(cache_.Use(id).has_value());
  }

  // Those that are listed after the recent ones.
  std::vector<uint64_t> OlderIds() const {
    const std::vector<Weights::Ptr> all = cache_.List();
    std::vector<uint64_t> ids;
    for (size_t i = kRecent; i < all.size(); ++i) ids.push_back(all[i]->id());
    return ids;
  }

  const ScratchFolder scratch_;
  PosixFileSystem files_;
  ManualClock clock_;
  VersionCache cache_{clock_, kLinger};
};

TEST_F(VersionCacheTest, ListsTheNewestFirstAndDropsTheLeastRecentlyUsed) {
  const uint64_t first = Add();
  const uint64_t second = Add();
  const uint64_t third = Add();
  for (const uint64_t id : {second, third, first}) Use(id);
  for (size_t i = 1; i < kRecent; ++i) Add();
  EXPECT_THAT(OlderIds(), ElementsAre(second, first));
  Add();
  EXPECT_THAT(OlderIds(), ElementsAre(third, first));
  Add();
  EXPECT_THAT(OlderIds(), ElementsAre(third, first));
  clock_.Advance(kLinger);
  cache_.DropUnused();
  EXPECT_EQ(cache_.List().size(), kRecent);
}

}  // namespace
}  // namespace parashard
