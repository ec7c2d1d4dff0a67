#include "table/rows/clock_eviction.h"

#include <algorithm>

namespace parashard {

std::vector<RowId> ClockEviction::PickCold(uint64_t count) {
  std::vector<RowId> picked;
  const uint64_t slots = store_.slots();
  for (uint64_t passed = 0; passed < slots && picked.size() < count; ++passed, ++picking_hand_) {
    if (picking_hand_ >= slots) picking_hand_ = 0;
    const Entry& entry = store_.At(picking_hand_);
    if (entry.heat == 0 || entry.kind == EntryKind::kFree) picked.push_back(picking_hand_);
  }
  return picked;
}

void ClockEviction::Cool(uint64_t count) {
  const uint64_t slots = store_.slots();
  for (uint64_t left = std::min(count, slots); left > 0; --left, ++cooling_hand_) {
    if (cooling_hand_ >= slots) cooling_hand_ = 0;
    Entry& entry = store_.At(cooling_hand_);
    if (entry.kind == EntryKind::kFree || entry.heat == 0) continue;
    if (entry.heat == 1) Forget(entry);
    --entry.heat;
  }
}

}  // namespace parashard
