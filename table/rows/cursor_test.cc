#include "table/rows/cursor.h"

#include <algorithm>

#include "gtest/gtest.h"

namespace parashard {
namespace {

TEST(Sorted, OrdersKeysHoweverTheyAreSpread) {
  const std::function<Key(Key)> spreads[] = {
      Mix, [](Key i) { return 5000 - i; },
      [](Key i) { return i % 2 == 0 ? i : UINT64_MAX - i + 1; },
      [](Key i) { return Key{1} << i % 64; }};
  for (const auto& key_of : spreads) {
    for (const Key count : {0, 1, 2, 3, 1000}) {
      EntryList entries(0);
      std::vector<Key> expected;
      for (Key i = 0; i < count; ++i)
        entries.Append(Entry::Of(expected.emplace_back(key_of(i)), EntryKind::kRow));
      std::ranges::sort(expected);
      std::vector<Key> keys;
      const auto cursor = Sorted(std::move(entries));
      while (const Entry* entry = cursor->Next()) keys.push_back(entry->key());
      EXPECT_EQ(keys, expected);
    }
  }
}

}  // namespace
}  // namespace parashard
