#include "table/rows/layered_rows.h"

#include <map>
#include <vector>

#include "common/random.h"
#include "tests/support/fakes.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

TEST(LayeredRows, EveryStateStaysWhatItWas) {
  constexpr Key kKeys = 300;
  Random random(1);
  const ScratchFolder scratch;
  BlockStore stores[] = {BlockStore(), BlockStore::OnDisk({scratch / "absent", scratch / ""})};
  std::vector<LayeredRows> states = {LayeredRows(2)};
  std::vector<std::map<Key, float>> models(1);
  for (int version = 1; version <= 200; ++version) {
    const size_t parent = random.Below(10) == 0 ? random.Below(states.size()) : states.size() - 1;
    std::map<Key, float> model = models[parent];
    LayeredRows::Changes changes;
    const uint64_t rarity = 1 + random.Below(60);
    for (Key key = 0; key < kKeys; ++key) {
      if (random.Below(rarity) != 0) continue;
      const float row[] = {0, model[key] = random.Uniform()};
      const bool deletes = random.Below(3) == 0;
      if (deletes) model.erase(key);
      changes.Add(key, deletes ? nullptr : row, 2);
    }
    states.push_back(Must(states[parent].With(changes, stores[version % 2])));
    LayeredRows::Seen seen;
    states[parent].UnmapPages(seen);
    models.push_back(model);
  }
  for (size_t version = 0; version < states.size(); ++version) {
    std::map<Key, float> found;
    for (Key key = 0; key < kKeys; ++key) {
      if (const float* row = states[version].Find(key)) found[key] = row[1];
    }
    ASSERT_EQ(found, models[version]) << version;
    ASSERT_EQ(states[version].rows(), found.size());
  }
}

TEST(LayeredRows, ASmallChangeSharesTheRestAndManyDoNotPileUp) {
  const auto changes_of = [](Key first, Key end) {
    LayeredRows::Changes changes;
    const float weight = 1;
    for (Key key = first; key < end; ++key) changes.Add(key, &weight, 1);
    return changes;
  };
  BlockStore heap;
  const LayeredRows base = Must(LayeredRows(1).With(changes_of(0, 10'000), heap));
  LayeredRows later = Must(base.With(changes_of(0, 10), heap));
  LayeredRows::Seen seen;
  const uint64_t whole = base.CountBytes(seen);
  EXPECT_LT(later.CountBytes(seen), whole / 100);

  for (Key first = 0; first < 9'000; first += 10)
    later = Must(later.With(changes_of(first, first + 100), heap));
  seen.clear();
  EXPECT_LT(later.CountBytes(seen), 2 * whole);
  EXPECT_LE(seen.size(), 8U);
}

}  // namespace
}  // namespace parashard
