#include "dataset/schema/decimal_evidence.h"

#include <tuple>
#include <utility>

#include "absl/strings/str_split.h"

namespace parashard {

void DecimalEvidence::Merge(const DecimalEvidence& other) {
  for (const auto& [ours, theirs] : {std::pair{&point, &other.point}, {&comma, &other.comma}}) {
    ours->is_proven |= theirs->is_proven;
    if (ours->assumed_for.empty()) ours->assumed_for = theirs->assumed_for;
  }
}

absl::StatusOr<std::optional<char>> DecimalEvidence::Resolve(std::optional<char> known) const {
  for (const auto& [mark, used, other_mark, other] :
       {std::tuple{'.', &point, ',', &comma}, {',', &comma, '.', &point}}) {
    if (used->assumed_for.empty() || (!other->is_proven && known != other_mark)) continue;
    return Invalid(used->assumed_for, " would be read with ", NameOfMark(mark),
                   ", but other numbers of the data have ", NameOfMark(other_mark),
                   ". Set data.decimal to \".\" or \",\".");
  }
  if (known) return known;
  if (point.is_proven || !point.assumed_for.empty()) return '.';
  if (comma.is_proven || !comma.assumed_for.empty()) return ',';
  return std::nullopt;
}

// A location has its line ends escaped, so a line end can separate the two marks.
std::string DecimalEvidence::ToText() const {
  return absl::StrCat(point.is_proven ? "+" : "-", point.assumed_for, "\n",
                      comma.is_proven ? "+" : "-", comma.assumed_for);
}

DecimalEvidence DecimalEvidence::FromText(std::string_view text) {
  const auto read = [](std::string_view line) {
    return Mark{line.starts_with('+'), std::string(line.substr(line.empty() ? 0 : 1))};
  };
  const std::pair<std::string_view, std::string_view> lines = absl::StrSplit(text, '\n');
  return {read(lines.first), read(lines.second)};
}

}  // namespace parashard
