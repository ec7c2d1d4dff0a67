#include "table/lifecycle/shrink_rule.h"

#include <cmath>

namespace parashard {

absl::Status ShrinkRule::Validate() const {
  const bool decays = decay >= 0 && decay <= 1;
  if (!decays) return Invalid("shrink: decay must be from 0 to 1, not ", decay);
  if (std::isfinite(miss_weight) && std::isfinite(click_weight) && std::isfinite(min_score)) {
    return absl::OkStatus();
  }
  return Invalid("shrink: the score's weights and its minimum must be finite");
}

bool ShrinkRule::Apply(Entry& entry, Day today) const {
  Counts& counts = entry.counts;
  counts = {counts.shows * decay, counts.clicks * decay};
  if (entry.day == 0) entry.day = today;
  const float score = miss_weight * (counts.shows - counts.clicks) + click_weight * counts.clicks;
  return score >= min_score && int64_t{today} - entry.day <= max_unseen_days;
}

}  // namespace parashard
