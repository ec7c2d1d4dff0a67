#include "dataset/format/csv/csv.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "dataset/format/csv/cell_ids.h"
#include "dataset/format/csv/cells.h"
#include "dataset/format/csv/csv_conventions.h"
#include "dataset/format/csv/csv_header.h"
#include "dataset/format/csv/file_decimal.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

class CsvParser final : public Parser {
 public:
  CsvParser(Layout layout, FormatOptions options, std::vector<std::string> names, ColumnRoles roles,
            FileDecimal decimal, size_t cells_allowed)
      : Parser(std::move(layout)),
        options_(std::move(options)),
        names_(std::move(names)),
        roles_(std::move(roles)),
        decimal_(decimal),
        cells_allowed_(cells_allowed) {
    options_.decimal = decimal_.mark();
    for (const Slot& slot : this->layout().schema.slots)
      slots_.emplace_back(slot, Spelling{options_.spelling.rule, options_.decimal}, options_.on_id);
    // A delimiter at the end of the header makes a nameless column that rows need not have.
    while (cells_needed_ > 0 && names_[cells_needed_ - 1].empty()) --cells_needed_;
  }

  absl::Status Parse(std::string_view record, Samples& samples) const override {
    Cells cells;
    PS_RETURN_IF_ERROR(cells.Split(record, layout().dialect));
    const bool scoring = options_.label_kind == LabelKind::kUnused;
    // A spreadsheet's empty row. When scoring, it cannot be told from a sample with no features.
    if (cells.filled() == 0 && !scoring) return absl::OkStatus();
    if (cells.size() < cells_needed_) {
      return Invalid("the line ends after ", Counted(cells.size(), "cell"), " of ", cells_needed_,
                     ", before column ", Quoted(names_[cells.size()]),
                     BackslashAdvice(record, layout().dialect));
    }
    if (cells.filled() > names_.size() || cells.size() > cells_allowed_) {
      return Invalid("the line has ", cells.size(), " cells, but there are only ",
                     Counted(names_.size(), "column"), ", ending with ", Quoted(names_.back()),
                     BackslashAdvice(record, layout().dialect));
    }
    if (IsHeader(cells)) return absl::OkStatus();
    // Training would refuse it for its label, and a score for it would shift all the others.
    if (scoring && roles_.label == 0U && cells.filled() == 1 && !CouldBeLabel(cells[0], options_))
      return Invalid("the line has only ", Quoted(cells[0]), ", and so looks like a title");

    absl::StatusOr<float> label = 0;
    absl::StatusOr<float> weight = 1;
    if (!scoring) {
      label = ParseLabel(cells[*roles_.label], options_, samples);
      if (!label.ok()) return In(*roles_.label, label.status());
      if (roles_.weight) weight = ParseSampleWeight(cells[*roles_.weight], options_.decimal);
      if (!weight.ok()) return In(*roles_.weight, weight.status());
      if (options_.label_kind == LabelKind::kNumber)
        PS_RETURN_IF_ERROR(CheckDecimal(cells, *roles_.label, samples));
      if (roles_.weight) PS_RETURN_IF_ERROR(CheckDecimal(cells, *roles_.weight, samples));
    }
    for (const size_t column : roles_.dense) {
      if (const std::optional<float> count = ParseCount(cells[column])) {
        samples.dense.push_back(*count);
        continue;
      }
      const absl::StatusOr<float> value = ParseDense(cells[column], options_.decimal);
      if (!value.ok()) return In(column, value.status());
      PS_RETURN_IF_ERROR(CheckDecimal(cells, column, samples));
      samples.dense.push_back(*value);
    }
    for (const size_t column : roles_.also_dense)
      samples.dense.push_back(ParseDense(cells[column], options_.decimal).value_or(kNoValue));
    for (size_t slot = 0; slot < roles_.sparse.size(); ++slot) {
      const absl::Status added = slots_[slot].Add(cells[roles_.sparse[slot]], samples);
      if (!added.ok()) return In(roles_.sparse[slot], added);
      samples.EndSlot();
    }
    absl::InlinedVector<float, 4> more_labels;
    for (const size_t column : roles_.more_labels) {
      const absl::StatusOr<float> more = ParseLabel(cells[column], options_, samples);
      if (!more.ok()) return In(column, more.status());
      more_labels.push_back(*more);
    }
    samples.more_labels.insert(samples.more_labels.end(), more_labels.begin(), more_labels.end());
    if (options_.keeps_tags && roles_.ins_id) samples.AddTag(cells[*roles_.ins_id]);
    if (roles_.segment) samples.AddTag(cells[*roles_.segment]);
    samples.EndSample(*label, *weight);
    return absl::OkStatus();
  }

 private:
  absl::Status In(size_t column, const absl::Status& error) const {
    return At("column " + Quoted(names_[column]), error);
  }

  absl::Status CheckDecimal(const Cells& cells, size_t column, Samples& samples) const {
    if (!decimal_.needs_checks()) return absl::OkStatus();
    const absl::Status checked = decimal_.Check(cells[column], names_[column], samples.decimals);
    return checked.ok() ? checked : In(column, checked);
  }

  // Files that were joined repeat their header.
  bool IsHeader(const Cells& cells) const {
    for (size_t column = 0; column < cells_needed_; ++column) {
      if (!absl::EqualsIgnoreCase(cells[column], names_[column])) return false;
    }
    return cells_needed_ > 1;
  }

  FormatOptions options_;  // With the decimal mark of this file.
  const std::vector<std::string> names_;
  const ColumnRoles roles_;
  const FileDecimal decimal_;
  const size_t cells_allowed_;
  size_t cells_needed_ = names_.size();
  std::vector<CellIds> slots_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Parser>> MakeCsvParser(const FormatOptions& options,
                                                      const RecordReader& reader) {
  PS_ASSIGN_OR_RETURN(CsvHeader header, FindCsvHeader(reader, options));
  absl::StatusOr<ColumnRoles> roles = ColumnRoles::Assign(header.names, options, "column");
  if (!roles.ok()) {
    const bool found_label = std::ranges::count(header.names, CanonicalName(options.label)) > 0;
    return Invalid(
        roles.status().message(),
        found_label || !options.columns.empty() || options.label_kind == LabelKind::kUnused
            ? ""
            : " For a file with no header, set data.columns; if its cells were cut "
              "wrongly, data.delimiter; if it is not csv, data.format.");
  }
  Parser::Layout layout{
      .dialect = header.dialect,
      .header_line = header.line,
      .tag_count = (options.keeps_tags && roles->ins_id ? 1U : 0U) + (roles->segment ? 1U : 0U)};
  for (const size_t column : roles->dense) layout.schema.dense.push_back(header.names[column]);
  for (const size_t column : roles->also_dense) layout.schema.dense.push_back(header.names[column]);
  for (const size_t column : roles->sparse) {
    layout.schema.slots.push_back(MakeSlot(header.names[column], header.names[column], options));
  }
  PS_ASSIGN_OR_RETURN(const CsvConventions conventions,
                      CsvConventions::Observe(reader, options, header, *roles));
  for (const size_t slot : conventions.continuous_slots) {
    // A list of two ids, as in "12,34", only looks like a fraction.
    if (layout.schema.slots[slot].separator.empty()) layout.continuous_slots.push_back(slot);
  }
  layout.proven_decimal = conventions.proven_decimal;
  return std::make_unique<CsvParser>(
      std::move(layout), options, std::move(header.names), *std::move(roles),
      FileDecimal(options, conventions.proven_decimal), conventions.cells_allowed);
}

absl::StatusOr<std::unique_ptr<Parser>> MakeCriteoParser(FormatOptions options,
                                                         const RecordReader& reader) {
  options.label = "label";
  options.columns = {options.label};
  options.dense.clear();
  for (int i = 1; i <= 13; ++i) {
    const std::string& name = options.columns.emplace_back(absl::StrCat("i", i));
    if (std::ranges::count(options.ignore, name, CanonicalName) == 0) options.dense.push_back(name);
  }
  for (int i = 1; i <= 26; ++i) options.columns.push_back(absl::StrCat("c", i));
  return MakeCsvParser(options, reader);
}

}  // namespace parashard
