#include "dataset/survey/slot_counts.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/fields.h"
#include "dataset/schema/limits.h"

namespace parashard {

absl::Status SlotCounts::Add(std::string_view record) {
  absl::flat_hash_map<std::string, uint32_t> counts;
  for (std::string_view word = TakeWord(record); !word.empty() && counts.size() <= kMaxSlots;
       word = TakeWord(record)) {
    const size_t colon = word.find(':');
    if (colon != word.npos) ++counts[CanonicalName(word.substr(0, colon))];
  }
  counts.erase("");
  for (const auto& [name, count] : counts) ++lines[name][count];
  if (lines.size() <= kMaxSlots) return absl::OkStatus();
  return Invalid("the data has more than ", WithCommas(kMaxSlots),
                 " slots, which is the limit. Is data.format right?");
}

void SlotCounts::Merge(const SlotCounts& other) {
  for (const auto& [name, by_count] : other.lines) {
    for (const auto& [count, number] : by_count) lines[name][count] += number;
  }
}

std::string SlotCounts::ToText() const {
  std::string text;
  for (const auto& [name, by_count] : lines) {
    for (const auto& [count, number] : by_count)
      absl::StrAppend(&text, name, " ", count, " ", number, " ");
  }
  return text;
}

SlotCounts SlotCounts::FromText(std::string_view text) {
  SlotCounts counts;
  for (std::string_view name = TakeWord(text); !name.empty(); name = TakeWord(text)) {
    const uint32_t count = ParseId(TakeWord(text)).value_or(0);
    counts.lines[std::string(name)][count] = ParseId(TakeWord(text)).value_or(0);
  }
  return counts;
}

std::vector<SlotDeclaration> SlotCounts::Declarations() const {
  std::vector<SlotDeclaration> slots;
  for (const auto& [name, by_count] : lines) {
    const auto usual =
        std::ranges::max_element(by_count, {}, [](const auto& entry) { return entry.second; });
    slots.push_back({.name = name, .width = usual->first});
  }
  std::ranges::stable_sort(slots, {}, [](const SlotDeclaration& slot) {
    return std::ranges::all_of(slot.name, absl::ascii_isdigit) ? slot.name.size() : SIZE_MAX;
  });
  return slots;
}

}  // namespace parashard
