#include "server/rows/recent_pulls.h"

#include <algorithm>

namespace parashard {

void RecentPulls::Remember(RowPart& part) {
  constexpr size_t kMinKeys = 64 / kMaxPartitions;
  constexpr size_t kMaxKeys = (1 << 20) / kMaxPartitions;
  constexpr size_t kMaxPulls = 512;
  const size_t count = part.keys.As<Key>().size();
  if (count < kMinKeys || count > kMaxKeys) return;
  part.found = Buffer::Allocate<RowId>(count);
  pulls_.push_back({.table = part.table, .keys = part.keys, .found = part.found});
  for (keys_ += count; keys_ > kMaxKeys || pulls_.size() > kMaxPulls; pulls_.pop_front()) {
    keys_ -= pulls_.front().keys.As<Key>().size();
  }
}

void RecentPulls::Recall(RowPart& part) {
  const auto pull = std::ranges::find_if(pulls_, [&](const RowPart& pulled) {
    return pulled.table == part.table && pulled.keys.view() == part.keys.view();
  });
  if (pull == pulls_.end()) return;
  part.found = pull->found;
  keys_ -= pull->keys.As<Key>().size();
  pulls_.erase(pull);
}

}  // namespace parashard
