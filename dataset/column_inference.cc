#include "dataset/column_inference.h"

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

// Whether two of the ids from 1 to 63 each occur in several slots, which hashed ids hardly ever do.
// Id 0 is often padding, and a list, such as a history, may hold another slot's ids on purpose.
bool AreNumberedPerSlot(const FormatOptions& options, const Schema& schema, const Samples& first) {
  uint64_t seen = 0;
  uint64_t shared = 0;
  for (size_t slot = 0; slot < first.slot_count; ++slot) {
    uint64_t small_ids = 0;
    bool is_list = false;
    for (size_t cell = slot; cell < first.size() * first.slot_count; cell += first.slot_count) {
      const uint32_t count = first.offsets[cell + 1] - first.offsets[cell];
      is_list |= count > 1;
      if (count == 1 && first.ids[first.offsets[cell]] < 64)
        small_ids |= uint64_t{1} << first.ids[first.offsets[cell]];
    }
    if (is_list || HasNamespace(options, schema.slots[slot].name)) continue;
    shared |= seen & small_ids;
    seen |= small_ids;
  }
  return std::popcount(shared >> 1) >= 2;
}

}  // namespace

std::optional<Schema> InferColumns(const FormatOptions& options, const std::string& group,
                                   const Schema& read, const Samples& first,
                                   std::span<const size_t> slots_of_amounts) {
  Schema inferred = read;
  if (options.format == Format::kCsv && !options.sparse) {
    for (const size_t slot : slots_of_amounts) {
      const std::string& name = read.slots[slot].name;
      if (name == group || options.column.contains(SettingsName(options, name))) continue;
      std::erase(inferred.slots, read.slots[slot]);
      inferred.dense.push_back(name);
    }
  } else if (!HasCells(options.format) && AreNumberedPerSlot(options, read, first)) {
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
  return absl::StrCat("these columns hold numbers with fractions, and are read as dense: ",
                      absl::StrJoin(added, ", ", quote),
                      ". To read one as ids, list it in data.sparse.");
}

void FollowSchema(const Schema& schema, FormatOptions& options) {
  if (options.format == Format::kCsv && !options.sparse) {
    for (const std::string& name : schema.dense) {
      const auto has_it = [&](const std::vector<std::string>& names) {
        return std::ranges::count(names, name, CanonicalName) > 0;
      };
      if (!has_it(options.dense) && !has_it(options.ignore)) options.dense.push_back(name);
    }
  } else if (!HasCells(options.format)) {
    for (const Slot& slot : schema.slots) {
      if (slot.name_space == slot.name && !HasNamespace(options, slot.name))
        options.column[SettingsName(options, slot.name)].name_space = slot.name;
    }
  }
}

}  // namespace parashard
