#include "dataset/features/column_inference.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/text.h"
#include "dataset/format/columns.h"

namespace parashard {
namespace {

// The name under which `options` have the slot's settings, or else the slot's own.
std::string SettingsName(const FormatOptions& options, const std::string& slot) {
  const auto found = std::ranges::find(
      options.column, slot, [](const auto& entry) { return CanonicalName(entry.first); });
  return found == options.column.end() ? slot : found->first;
}

bool HasNamespace(const FormatOptions& options, const std::string& slot) {
  const auto found = options.column.find(SettingsName(options, slot));
  return found != options.column.end() && found->second.name_space.has_value();
}

// Whether several slots have the ids 1 and 2, or eight small ones. Id 0 is often padding, and a
// list, such as a history, may hold another slot's ids on purpose.
bool AreNumberedPerSlot(const FormatOptions& options, const Schema& schema,
                        std::span<const SlotEvidence> slots) {
  uint64_t seen = 0;
  uint64_t shared = 0;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot].is_list || HasNamespace(options, schema.slots[slot].name)) continue;
    shared |= seen & slots[slot].small_ids;
    seen |= slots[slot].small_ids;
  }
  return (shared & 0b110) == 0b110 || std::popcount(shared >> 1) >= 8;
}

}  // namespace

void ObserveIds(const Samples& samples, uint64_t count, std::span<SlotEvidence> slots) {
  for (size_t cell = 0; cell < std::min(count, samples.size()) * slots.size(); ++cell) {
    SlotEvidence& slot = slots[cell % slots.size()];
    const uint32_t first = samples.offsets[cell];
    const uint32_t ids = samples.offsets[cell + 1] - first;
    slot.is_list |= ids > 1;
    if (ids == 1 && samples.ids[first] < 64) slot.small_ids |= uint64_t{1} << samples.ids[first];
  }
}

std::optional<Schema> InferColumns(const FormatOptions& options, const Schema& read,
                                   std::span<const SlotEvidence> evidence) {
  std::vector<SlotEvidence> slots(read.slots.size());
  for (size_t i = 0; i < evidence.size(); ++i) {
    SlotEvidence& slot = slots[i % slots.size()];
    slot.small_ids |= evidence[i].small_ids;
    slot.is_list |= evidence[i].is_list;
    slot.has_amounts |= evidence[i].has_amounts;
  }
  Schema inferred = read;
  if (TraitsOf(options.format).has_header) {
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      const std::string& name = read.slots[slot].name;
      if (slots[slot].has_amounts && !options.column.contains(SettingsName(options, name)))
        inferred.dense.push_back(name);
    }
  } else if (!TraitsOf(options.format).has_cells && AreNumberedPerSlot(options, read, slots)) {
    for (Slot& slot : inferred.slots) {
      if (!HasNamespace(options, slot.name)) slot.name_space = slot.name;
    }
  }
  return inferred == read ? std::nullopt : std::optional(inferred);
}

std::string DescribeInference(const Schema& read, const Schema& inferred) {
  const auto added = std::span(inferred.dense).subspan(read.dense.size());
  if (added.empty()) {
    return "the slots each number their ids from 0, so each gets rows of its own. For an id to be "
           "its own key in all slots, set data.column.NAME.namespace = \"\" for each.";
  }
  const auto quote = [](std::string* out, const std::string& name) { *out += Quoted(name); };
  return absl::StrCat(
      "these columns hold numbers with fractions, and are read both as ids and as "
      "dense values: ",
      absl::StrJoin(added, ", ", quote),
      ". List those that are amounts in data.dense, and they take no rows.");
}

void FollowSchema(const Schema& schema, FormatOptions& options) {
  if (TraitsOf(options.format).has_header) {
    options.also_dense.clear();
    for (const std::string& name : schema.dense) {
      if (schema.HasSlot(name)) options.also_dense.push_back(name);
    }
  } else if (!TraitsOf(options.format).has_cells) {
    for (const Slot& slot : schema.slots) {
      if (slot.name_space == slot.name && !HasNamespace(options, slot.name))
        options.column[SettingsName(options, slot.name)].name_space = slot.name;
    }
  }
}

}  // namespace parashard
