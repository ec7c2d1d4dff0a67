#include "dataset/format/cell_ids.h"

#include "absl/strings/str_split.h"
#include "dataset/format/fields.h"

namespace parashard {

absl::Status CellIds::AddList(std::string_view cell, Samples& samples) const {
  if (slot_.separator.empty()) return AddItem(cell, samples);
  for (const std::string_view item : absl::StrSplit(cell, slot_.separator)) {
    PS_RETURN_IF_ERROR(AddItem(Trim(item), samples));
    if (samples.open_ids() > kMaxIds) return TooManyIds();
  }
  return absl::OkStatus();
}

absl::Status CellIds::AddItem(std::string_view text, Samples& samples) const {
  const std::string& mark = slot_.weight_separator;
  float weight = 1;
  if (const size_t at = mark.empty() ? text.npos : text.rfind(mark); at != text.npos) {
    PS_ASSIGN_OR_RETURN(weight, ParseNumber(Trim(text.substr(at + mark.size())), decimal_));
    text = Trim(text.substr(0, at));
  }
  if (!text.empty()) samples.AddId(hasher_(text), weight);
  return absl::OkStatus();
}

}  // namespace parashard
