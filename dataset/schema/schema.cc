#include "dataset/schema/schema.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {

std::optional<std::string> Schema::DifferenceFrom(const Schema& expected) const {
  if (*this == expected) return std::nullopt;
  if (dense != expected.dense) {
    return absl::StrCat("has the dense columns [", absl::StrJoin(dense, ", "), "] instead of [",
                        absl::StrJoin(expected.dense, ", "), "]");
  }
  for (const Slot& slot : expected.slots) {
    const auto ours = std::ranges::find(slots, slot.name, &Slot::name);
    if (ours == slots.end()) return "has no column " + Quoted(slot.name);
    if (ours->name_space != slot.name_space) {
      return absl::StrCat("has ", Quoted(slot.name), " in the namespace ", Quoted(ours->name_space),
                          " instead of ", Quoted(slot.name_space), " (data.format and data.column.",
                          slot.name, " decide that)");
    }
    if (*ours != slot) return absl::StrCat("has other settings in data.column.", slot.name);
  }
  for (const Slot& slot : slots) {
    if (!expected.HasSlot(slot.name)) {
      return "has the extra column " + Quoted(slot.name);
    }
  }
  if (slots != expected.slots) return "has its slots in another order";
  return std::nullopt;
}

bool Schema::HasSlot(const std::string& name) const {
  return std::ranges::count(slots, name, &Slot::name) > 0;
}

void Schema::AddDenseSlot(const DenseSlot& slot) {
  for (uint32_t k = 0; k < slot.width; ++k) {
    dense.push_back(slot.width == 1 ? slot.name : absl::StrCat(slot.name, "[", k, "]"));
  }
}

std::vector<DenseSlot> Schema::DenseSlots() const {
  std::vector<DenseSlot> found;
  for (size_t first = 0; first < dense.size(); first += found.back().width) {
    const std::string stem = dense[first].substr(0, dense[first].rfind('['));
    uint32_t width = 0;
    while (first + width < dense.size() &&
           dense[first + width] == absl::StrCat(stem, "[", width, "]"))
      ++width;
    found.push_back(width > 1 ? DenseSlot{stem, width} : DenseSlot{dense[first]});
  }
  return found;
}

}  // namespace parashard
