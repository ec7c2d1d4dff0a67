#include "dataset/format/csv_habits.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/text.h"
#include "dataset/format/cells.h"
#include "dataset/format/fields.h"

namespace parashard {

absl::StatusOr<CsvHabits> CsvHabits::Observe(const RecordReader& reader,
                                             const FormatOptions& options, const CsvHeader& header,
                                             const ColumnRoles& roles) {
  constexpr size_t kRowsObserved = 1000;
  std::vector<size_t> numeric = roles.dense;
  if (roles.weight) numeric.push_back(*roles.weight);
  if (roles.label && options.label_kind == LabelKind::kNumber) numeric.push_back(*roles.label);

  std::optional<size_t> fewest_cells;
  size_t points = 0;
  size_t commas = 0;
  std::string ambiguous;
  for (const Record& record : reader.Peek({header.delimiter, options.quotes}, kRowsObserved)) {
    Cells cells;
    if (record.line <= header.line ||
        !cells.Split(record.text, header.delimiter, options.quotes).ok())
      continue;
    fewest_cells = std::min(cells.size(), fewest_cells.value_or(cells.size()));
    for (const size_t column : numeric) {
      if (column >= cells.size() || cells[column].find_first_of(".,") == std::string_view::npos)
        continue;
      const absl::StatusOr<float> with_point = ParseNumber(cells[column], '.');
      const absl::StatusOr<float> with_comma = ParseNumber(cells[column], ',');
      if (with_point.ok() != with_comma.ok()) {
        ++(with_point.ok() ? points : commas);
      } else if (with_point.ok() && ambiguous.empty()) {
        ambiguous = absl::StrCat("line ", record.line, ": ", Quoted(cells[column]), " could be ",
                                 *with_point, " or ", *with_comma);
      }
    }
  }

  CsvHabits habits{options.decimal, std::max(header.names.size(), fewest_cells.value_or(0))};
  if (!habits.decimal && points + commas > 0) habits.decimal = commas > points ? ',' : '.';
  // Semicolons are the delimiter of those who write decimal commas, and points between thousands.
  if (!habits.decimal && header.delimiter == ';' && !ambiguous.empty()) {
    return Invalid(ambiguous, ". Set data.decimal to \".\" or \",\".");
  }
  return habits;
}

}  // namespace parashard
