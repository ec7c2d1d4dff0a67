#include "table/rows/clock_eviction.h"

#include <algorithm>

namespace parashard {

std::vector<RowId> ClockEviction::PickVictims(uint64_t count) {
  std::vector<RowId> picked;
  const uint64_t slots = store_.slots();
  for (uint64_t passed = 0; passed < slots && picked.size() < count; ++passed, ++eviction_hand_) {
    if (eviction_hand_ >= slots) eviction_hand_ = 0;
    const Entry& entry = store_.At(eviction_hand_);
    if (entry.references == 0 || entry.kind == EntryKind::kFree) picked.push_back(eviction_hand_);
  }
  return picked;
}

void ClockEviction::Age(uint64_t count) {
  const uint64_t slots = store_.slots();
  for (uint64_t left = std::min(count, slots); left > 0; --left, ++aging_hand_) {
    if (aging_hand_ >= slots) aging_hand_ = 0;
    Entry& entry = store_.At(aging_hand_);
    if (entry.kind == EntryKind::kFree || entry.references == 0) continue;
    if (entry.references == 1) Forget(entry);
    --entry.references;
  }
}

}  // namespace parashard
