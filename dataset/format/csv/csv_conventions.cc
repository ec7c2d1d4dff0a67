#include "dataset/format/csv/csv_conventions.h"

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/text.h"
#include "dataset/format/amount_evidence.h"
#include "dataset/format/csv/cells.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

// What the cells of a numeric column say of the decimal mark.
struct MarkEvidence {
  void Add(std::string_view cell, uint64_t line) {
    if (cell.find_first_of(".,") == std::string_view::npos) {
      if (int number = 0; absl::SimpleAtoi(cell, &number) && number > -1000 && number < 1000)
        small_wholes.insert(number);
      return;
    }
    if (const std::optional<char> proven = MarkProvenBy(cell)) {
      ++(proven == '.' ? points : commas);
    } else if (IsAmbiguousNumber(cell)) {
      has_padded_point |= cell.ends_with('0') && absl::StrContains(cell, '.');
      if (!ambiguous.empty()) return;
      ambiguous = absl::StrCat("line ", line, ": ", Quoted(cell), " could be ",
                               ParseNumber(cell, '.').value_or(0), " or ",
                               ParseNumber(cell, ',').value_or(0));
    }
  }

  // Whoever pads a fraction to 56.770 would also write 780 as 780.000, but for a few fill values.
  bool suggests_thousands() const { return has_padded_point && small_wholes.size() >= 5; }

  size_t points = 0;  // The cells that can only be read with a decimal point.
  size_t commas = 0;
  std::string ambiguous;  // Describes the first cell that can be read with both.
  bool has_padded_point = false;
  std::set<int> small_wholes;
};

std::optional<char> ProvenDecimal(std::span<const MarkEvidence> columns) {
  size_t points = 0;
  size_t commas = 0;
  for (const MarkEvidence& column : columns) {
    points += column.points;
    commas += column.commas;
  }
  if (points + commas == 0) return std::nullopt;
  return commas > points ? ',' : '.';
}

// With no known mark, 1.234 has a decimal point, unless there is reason to doubt that.
absl::Status CheckPointIsLikely(std::span<const MarkEvidence> columns, std::string_view delimiter) {
  for (const MarkEvidence& column : columns) {
    // Semicolons are the delimiter of those who write decimal commas, and points between thousands.
    if (!column.ambiguous.empty() && (delimiter == ";" || column.suggests_thousands()))
      return Invalid(column.ambiguous, ". Set data.decimal to \".\" or \",\".");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CsvConventions> CsvConventions::Observe(const RecordReader& reader,
                                                       const FormatOptions& options,
                                                       const CsvHeader& header,
                                                       const ColumnRoles& roles) {
  std::vector<size_t> numeric = roles.dense;
  if (roles.weight) numeric.push_back(*roles.weight);
  if (roles.label && options.label_kind == LabelKind::kNumber) numeric.push_back(*roles.label);

  std::optional<size_t> fewest_cells;
  std::vector<MarkEvidence> marks(numeric.size());
  // Columns that the user has listed as sparse are meant so.
  std::vector<AmountEvidence> amounts(options.sparse ? 0 : roles.sparse.size());
  for (const Record& record : reader.Peek(header.dialect, kRowsObserved)) {
    Cells cells;
    if (record.line <= header.line || !cells.Split(record.text, header.dialect).ok()) continue;
    fewest_cells = std::min(cells.size(), fewest_cells.value_or(cells.size()));
    for (size_t i = 0; i < marks.size(); ++i) {
      if (numeric[i] < cells.size()) marks[i].Add(cells[numeric[i]], record.line);
    }
    for (size_t i = 0; i < amounts.size(); ++i) {
      if (roles.sparse[i] < cells.size()) amounts[i].Add(cells[roles.sparse[i]], options.decimal);
    }
  }

  CsvConventions conventions{ProvenDecimal(marks),
                             std::max(header.names.size(), fewest_cells.value_or(0))};
  if (!conventions.proven_decimal && !options.decimal && !options.spelling.decimal)
    PS_RETURN_IF_ERROR(CheckPointIsLikely(marks, header.dialect.delimiter));
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (amounts[i].suggests_amounts()) conventions.continuous_slots.push_back(i);
  }
  return conventions;
}

}  // namespace parashard
