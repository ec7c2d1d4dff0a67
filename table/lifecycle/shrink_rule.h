#pragma once

#include <cstdint>

#include "common/status.h"
#include "table/rows/entry.h"

namespace parashard {

// Feature eviction: which rows a shrink deletes, by score and by age. The defaults are
// PaddlePaddle's.
struct ShrinkRule {
  absl::Status Validate() const;

  // Decays the counts of `entry`, gives it today's date if it has none, and returns whether it
  // stays.
  bool Apply(Entry& entry, Day today) const;

  float decay = 0.98F;
  // A row scores miss_weight * (shows - clicks) + click_weight * clicks.
  float miss_weight = 0.1F;
  float click_weight = 1;
  float min_score = 0.8F;
  uint32_t max_unseen_days = 30;
};

}  // namespace parashard
