#include "dataset/format/csv/cell_ids.h"

#include <string>

#include "absl/strings/str_split.h"
#include "common/text.h"
#include "dataset/format/csv/list_cell.h"
#include "dataset/format/fields.h"
#include "dataset/format/time_text.h"

namespace parashard {

absl::Status CellIds::AddAny(std::string_view cell, Samples& samples) const {
  if (reads_times()) return AddTime(cell, samples);
  // Short words such as "web" are common. Only these characters start one that the rule changes.
  const char first = cell[0];
  if (is_plain_ && first > '9' && first != 'F' && first != 'N' && first != 'T' && first != 'n' &&
      first != '[' && first != '\\') {
    samples.ids.push_back(hasher_(cell));
    return absl::OkStatus();
  }
  if (spelling_.rule != SpellingRule::kVerbatim && IsInBrackets(cell)) {
    if (const auto items = ReadList(cell)) {
      for (const std::string& item : *items) PS_RETURN_IF_ERROR(AddItem(Trim(item), samples));
      return absl::OkStatus();
    }
    if (slot_.separator.empty() && LooksLikeList(cell)) {
      return Invalid(Quoted(cell), " looks like a list, but its items are not all quoted texts or ",
                     "numbers. To cut it at its commas, set data.column.", slot_.name,
                     ".separator = \",\". To take it as one id, set a separator that no cell has");
    }
    if (Trim(slot_.separator) == ",") cell = cell.substr(1, cell.size() - 2);
  }
  if (slot_.separator.empty()) return AddItem(cell, samples);
  for (const std::string_view item : absl::StrSplit(cell, slot_.separator))
    PS_RETURN_IF_ERROR(AddItem(Trim(item), samples));
  return absl::OkStatus();
}

absl::Status CellIds::AddTime(std::string_view cell, Samples& samples) const {
  if (IsNullWord(cell) || cell == "NaT" || cell == "NA") return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(const absl::CivilSecond time, ParseTimeCell(cell));
  for (const TimePart part : slot_.time) {
    AddId(absl::StrCat(kTimePartNames[static_cast<size_t>(part)], "=", PartOf(time, part)), 1,
          samples);
  }
  return absl::OkStatus();
}

absl::Status CellIds::AddItem(std::string_view text, Samples& samples) const {
  if (reads_times()) return Add(text, samples);
  const std::string& mark = slot_.weight_separator;
  float weight = 1;
  if (const size_t at = mark.empty() ? text.npos : text.rfind(mark); at != text.npos) {
    const std::string_view number = Trim(text.substr(at + mark.size()));
    PS_ASSIGN_OR_RETURN(weight, ParseNumber(number, MarkIfAmbiguous(number, spelling_.decimal)));
    text = Trim(text.substr(0, at));
  }
  AddId(text, weight, samples);
  return samples.open_ids() > kMaxIds ? TooManyIds() : absl::OkStatus();
}

void CellIds::AddId(std::string_view text, float weight, Samples& samples) const {
  std::string scratch;
  const std::string_view canonical = CanonicalId(text, spelling_.rule, scratch);
  if (canonical.empty()) return;
  samples.AddId(hasher_(canonical), weight);
  if (on_id_) on_id_(slot_, text, samples.ids.back());
}

}  // namespace parashard
