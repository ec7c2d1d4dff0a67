#include "dataset/schema.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace parashard {

std::optional<std::string> Schema::DifferenceFrom(const Schema& expected) const {
  if (dense != expected.dense) {
    return absl::StrCat("has the dense columns [", absl::StrJoin(dense, ", "), "] instead of [",
                        absl::StrJoin(expected.dense, ", "), "]");
  }
  for (const Slot& slot : expected.slots) {
    const auto ours = std::ranges::find(slots, slot.name, &Slot::name);
    if (ours == slots.end()) return "has no column " + Quoted(slot.name);
    if (*ours != slot) return absl::StrCat("has other settings in data.column.", slot.name);
  }
  for (const Slot& slot : slots) {
    if (std::ranges::count(expected.slots, slot.name, &Slot::name) == 0) {
      return "has the extra column " + Quoted(slot.name);
    }
  }
  if (slots != expected.slots) return "has its slots in another order";
  return std::nullopt;
}

}  // namespace parashard
