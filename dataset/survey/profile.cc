#include "dataset/survey/profile.h"

#include <algorithm>
#include <cmath>

namespace parashard {
namespace {

constexpr size_t kHashesKept = 1025;
constexpr size_t kBadRowsShown = 10;

}  // namespace

void DistinctKeys::Add(Key key) {
  const uint64_t hash = Mix(key);
  if (hash > bound_ || !smallest_.insert(hash).second) return;
  if (smallest_.size() > kHashesKept) smallest_.erase(std::prev(smallest_.end()));
  if (smallest_.size() == kHashesKept) bound_ = *smallest_.rbegin();
}

uint64_t DistinctKeys::count() const {
  if (smallest_.size() < kHashesKept) return smallest_.size();
  return std::llround((kHashesKept - 1) / std::ldexp(static_cast<double>(bound_), -64));
}

void DataProfile::Add(const ParsedChunk& chunk) {
  const Samples& samples = chunk.samples;
  rows += samples.size();
  bytes += samples.bytes();
  multiline_rows += chunk.multiline_rows;
  bad_row_count += chunk.bad_row_count;
  for (const std::string& row : chunk.bad_rows) {
    if (first_bad_rows.size() < kBadRowsShown) first_bad_rows.push_back(row);
  }
  for (const float label : samples.labels) label_sum += label;
  if (other_labels.size() < Samples::kMaxOtherLabels)
    other_labels.insert(samples.other_labels.begin(), samples.other_labels.end());

  slots.resize(samples.slot_count);
  for (const size_t slot : chunk.continuous_slots) slots[slot].has_amounts = true;
  for (size_t cell = 0; cell + 1 < samples.offsets.size(); ++cell) {
    Slot& slot = slots[cell % slots.size()];
    const uint64_t count = samples.offsets[cell + 1] - samples.offsets[cell];
    slot.filled += count > 0 ? 1 : 0;
    slot.ids += count;
    slot.most_ids = std::max(slot.most_ids, count);
    for (uint32_t i = samples.offsets[cell]; i < samples.offsets[cell + 1]; ++i) {
      slot.distinct.Add(samples.ids[i]);
      keys.Add(samples.ids[i]);
    }
  }
  dense.resize(samples.dense_count);
  for (size_t i = 0; i < samples.dense.size(); ++i) {
    const float value = samples.dense[i];
    if (std::isnan(value)) continue;
    Column& column = dense[i % dense.size()];
    column = {column.filled + 1, column.sum + value, std::min(column.min, value),
              std::max(column.max, value)};
  }
}

}  // namespace parashard
