#include "dataset/format/columnar/row_parser.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "common/text.h"
#include "dataset/format/amount_evidence.h"
#include "dataset/format/fields.h"
#include "dataset/format/slots/slot_plans.h"

namespace parashard {
namespace {

// The length of the first list that is not empty, or 0.
size_t FirstLength(const Column& column, size_t rows) {
  for (size_t row = 0; row < rows; ++row) {
    if (const size_t length = column.End(row) - column.Begin(row); length > 0) return length;
  }
  return 0;
}

absl::Status AddNumberAsKey(const Column& column, size_t index, Samples& samples) {
  if (column.IsNull(index)) return absl::OkStatus();
  if (column.is_integer()) {
    samples.AddId(column.Value<uint64_t>(index));
    return absl::OkStatus();
  }
  // pandas makes floats of whole numbers once a column has a gap.
  const double number = column.Number(index);
  if (std::isnan(number)) return absl::OkStatus();
  if (number != std::trunc(number) || std::abs(number) > 0x1p53)
    return Invalid(number, " is not a whole number that a float holds exactly");
  samples.AddId(static_cast<int64_t>(number));
  return absl::OkStatus();
}

}  // namespace

RowParser::RowParser(FormatOptions options, std::vector<std::string> names)
    : options_(std::move(options)),
      text_decimal_(options_.decimal.value_or(options_.spelling.decimal.value_or('.'))),
      names_(std::move(names)) {
  options_.decimal = '.';
}

absl::StatusOr<RowParser> RowParser::Make(const FormatOptions& options,
                                          std::vector<std::string> names) {
  RowParser parser(options, std::move(names));
  ColumnRoles& roles = parser.roles_;
  if (parser.has_slots()) {
    PS_RETURN_IF_ERROR(parser.AssignSlots());
    return parser;
  }
  PS_ASSIGN_OR_RETURN(roles, ColumnRoles::Assign(parser.names_, options, "column"));
  if (options.label_kind == LabelKind::kUnused) roles.label = roles.weight = std::nullopt;
  if (options.keeps_tags && roles.ins_id) parser.tags_.push_back(*roles.ins_id);
  if (roles.segment) parser.tags_.push_back(*roles.segment);
  for (const size_t column : roles.sparse) {
    const std::string& name = parser.names_[column];
    parser.slots_.emplace_back(
        parser.layout_.schema.slots.emplace_back(MakeSlot(name, name, options)),
        Spelling{options.spelling.rule, parser.text_decimal_}, options.on_id);
  }
  return parser;
}

absl::Status RowParser::AssignSlots() {
  const auto add = [&](const std::string& name, std::vector<size_t>& columns) {
    columns.push_back(std::ranges::find(names_, CanonicalName(name)) - names_.begin());
    return columns.back() < names_.size()
               ? absl::OkStatus()
               : Invalid("there is no column ", Quoted(name), ".", DidYouMean(name, names_));
  };
  PS_ASSIGN_OR_RETURN(const SlotPlans plans, SlotPlans::Make(options_));
  layout_.schema = plans.schema;
  for (const auto& [name, width] : plans.schema.DenseSlots()) {
    PS_RETURN_IF_ERROR(add(name, roles_.dense));
    widths_.push_back(width);
  }
  for (const Slot& slot : plans.schema.slots) {
    PS_RETURN_IF_ERROR(add(slot.name, roles_.sparse));
    slots_.emplace_back(Slot{slot.name, slot.name}, Spelling(), options_.on_id);
  }
  if (options_.parse_ins_id) PS_RETURN_IF_ERROR(add("ins_id", tags_));
  return options_.parse_content ? add("content", tags_) : absl::OkStatus();
}

std::vector<size_t> RowParser::NeededColumns() const {
  std::set<size_t> needed;
  for (const std::vector<size_t>* some :
       {&roles_.more_labels, &roles_.dense, &roles_.sparse, &tags_})
    needed.insert(some->begin(), some->end());
  for (const std::optional<size_t>& one : {roles_.label, roles_.weight}) {
    if (one) needed.insert(*one);
  }
  return {needed.begin(), needed.end()};
}

absl::Status RowParser::Observe(const RecordBatch& first, const Schema* expected) {
  layout_.tag_count = tags_.size();
  layout_.proven_decimal = text_decimal_;
  for (const size_t column : NeededColumns()) {
    const bool may_be_list =
        std::ranges::count(roles_.dense, column) + std::ranges::count(roles_.sparse, column) >
        std::ranges::count(tags_, column) + std::ranges::count(roles_.also_dense, column);
    if (first.columns[column].is_list() && !may_be_list)
      return In(column, Invalid("it holds lists, where one value is needed"));
  }
  if (has_slots()) return absl::OkStatus();
  PS_RETURN_IF_ERROR(ObserveDense(first, expected));
  return ObserveSparse(first);
}

absl::Status RowParser::ObserveDense(const RecordBatch& first, const Schema* expected) {
  const std::vector<DenseSlot> known =
      expected != nullptr ? expected->DenseSlots() : std::vector<DenseSlot>();
  for (const size_t column : roles_.dense) {
    const auto slot = std::ranges::find(known, names_[column], &DenseSlot::name);
    const size_t width =
        slot != known.end() ? slot->width : FirstLength(first.columns[column], first.rows);
    if (width == 0)
      return In(column, Invalid("its first lists are all empty, so it has no width. Fill them, or "
                                "write larger row groups"));
    if (width > kMaxDenseWidth) {
      return In(column, Invalid("its lists have ", Counted(width, "value"), ", but the limit is ",
                                WithCommas(kMaxDenseWidth)));
    }
    layout_.schema.AddDenseSlot({names_[column], widths_.emplace_back(width)});
  }
  for (const size_t column : roles_.also_dense) layout_.schema.dense.push_back(names_[column]);
  return absl::OkStatus();
}

absl::Status RowParser::ObserveSparse(const RecordBatch& first) {
  // Columns that the user has listed as sparse are meant so.
  for (size_t slot = 0; slot < roles_.sparse.size() && !options_.sparse; ++slot) {
    const Column& column = first.columns[roles_.sparse[slot]];
    AmountEvidence evidence;
    Column::Scratch scratch;
    for (size_t row = 0; row < std::min(first.rows, kRowsObserved - 1); ++row) {
      if (const size_t index = column.Begin(row); index < column.End(row))
        evidence.Add(Trim(column.Text(index, scratch)), '.');
    }
    if (!evidence.suggests_amounts() || !layout_.schema.slots[slot].separator.empty()) continue;
    if (column.is_list()) {
      return In(roles_.sparse[slot],
                Invalid("it holds lists of numbers with fractions. Name it in data.dense, "
                        "data.sparse or data.ignore"));
    }
    layout_.continuous_slots.push_back(slot);
  }
  return absl::OkStatus();
}

absl::Status RowParser::In(size_t column, const absl::Status& error) const {
  return At("column " + Quoted(names_[column]), error);
}

absl::StatusOr<float> RowParser::ReadDense(const Column& column, size_t index) const {
  if (column.IsNull(index)) return kNoValue;
  if (Column::Scratch unused; column.is_text()) {
    return ParseDense(Trim(column.Text(index, unused)),
                      column.type == Column::Type::kText ? text_decimal_ : '.');
  }
  const double number = column.Number(index);
  if (std::isinf(static_cast<float>(number)))
    return Invalid(number, " is not a finite 32-bit number");
  return static_cast<float>(number);
}

absl::StatusOr<float> RowParser::ReadLabel(const Column& column, size_t row,
                                           Samples& samples) const {
  Column::Scratch scratch;
  const std::string_view text = Trim(column.Text(column.Begin(row), scratch));
  if (options_.label_kind == LabelKind::kNumber && column.type == Column::Type::kText &&
      !text.empty())
    return ParseNumber(text, text_decimal_);
  return ParseLabel(text, options_, samples);
}

absl::Status RowParser::AddDense(const Column& column, size_t row, uint32_t width,
                                 Samples& samples) const {
  const size_t begin = column.Begin(row);
  const size_t end = column.End(row);
  if (begin == end) {
    samples.dense.insert(samples.dense.end(), width, kNoValue);
  } else if (end - begin != width) {
    return Invalid("it has ", Counted(end - begin, "value"), ", but the column's width is ", width);
  }
  for (size_t index = begin; index < end; ++index) {
    PS_ASSIGN_OR_RETURN(samples.dense.emplace_back(), ReadDense(column, index));
  }
  return absl::OkStatus();
}

absl::Status RowParser::AddIds(const Column& column, size_t row, const CellIds& ids,
                               Samples& samples) const {
  const size_t begin = column.Begin(row);
  const size_t end = column.End(row);
  if (end - begin > kMaxIds) return TooManyIds();
  Column::Scratch scratch;
  for (size_t index = begin; index < end; ++index) {
    if (has_slots() && !column.is_text()) {
      PS_RETURN_IF_ERROR(AddNumberAsKey(column, index, samples));
    } else {
      PS_RETURN_IF_ERROR(ids.AddItem(Trim(column.Text(index, scratch)), samples));
    }
  }
  return absl::OkStatus();
}

RowParser::Decoded RowParser::Decode(const RecordBatch& batch) const {
  Decoded decoded{batch, std::vector<std::vector<float>>(widths_.size())};
  for (size_t i = 0; i < widths_.size(); ++i) {
    if (widths_[i] == 1) decoded.dense[i] = DecodeDense(batch.columns[roles_.dense[i]], batch.rows);
  }
  for (size_t i = 0; i < slots_.size(); ++i)
    decoded.ids.push_back(
        DecodeIds(batch.columns[roles_.sparse[i]], batch.rows, slots_[i], has_slots()));
  return decoded;
}

absl::Status RowParser::AddSlots(const Decoded& decoded, size_t row, Samples& samples) const {
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    // A run of decoded slots takes no branch on whether a cell is empty, which is hard to predict.
    size_t end = slot;
    while (end < slots_.size() && !decoded.ids[end].keys.empty()) ++end;
    size_t count = samples.ids.size();
    samples.ids.resize(count + end - slot);
    samples.offsets.resize(samples.offsets.size() + end - slot);
    Key* const ids = samples.ids.data();
    for (auto offset = samples.offsets.end() - static_cast<ptrdiff_t>(end - slot); slot < end;
         ++slot) {
      ids[count] = decoded.ids[slot].keys[row];
      *offset++ = count += decoded.ids[slot].counts[row];
    }
    samples.ids.resize(count);
    if (slot == slots_.size()) break;

    const Column& column = decoded.batch.columns[roles_.sparse[slot]];
    const bool is_cell = !column.is_list() && (column.is_text() || !has_slots());
    Column::Scratch scratch;
    const absl::Status added =
        is_cell ? slots_[slot].Add(Trim(column.Text(column.Begin(row), scratch)), samples)
                : AddIds(column, row, slots_[slot], samples);
    if (!added.ok()) return In(roles_.sparse[slot], added);
    samples.EndSlot();
  }
  return absl::OkStatus();
}

absl::Status RowParser::Parse(const Decoded& decoded, size_t row, Samples& samples) const {
  const std::vector<Column>& columns = decoded.batch.columns;
  Column::Scratch scratch;
  const auto text_of = [&](size_t column) {
    return Trim(columns[column].Text(columns[column].Begin(row), scratch));
  };
  absl::StatusOr<float> label = 0;
  if (roles_.label) label = ReadLabel(columns[*roles_.label], row, samples);
  if (!label.ok()) return In(*roles_.label, label.status());
  absl::StatusOr<float> weight = 1;
  if (roles_.weight) {
    const bool is_text = columns[*roles_.weight].type == Column::Type::kText;
    weight = ParseSampleWeight(text_of(*roles_.weight), is_text ? text_decimal_ : '.');
  }
  if (!weight.ok()) return In(*roles_.weight, weight.status());
  for (size_t i = 0; i < roles_.dense.size(); ++i) {
    if (!decoded.dense[i].empty()) {
      samples.dense.push_back(decoded.dense[i][row]);
      continue;
    }
    const absl::Status added = AddDense(columns[roles_.dense[i]], row, widths_[i], samples);
    if (!added.ok()) return In(roles_.dense[i], added);
  }
  for (const size_t column : roles_.also_dense)
    samples.dense.push_back(
        ReadDense(columns[column], columns[column].Begin(row)).value_or(kNoValue));
  PS_RETURN_IF_ERROR(AddSlots(decoded, row, samples));
  absl::InlinedVector<float, 4> more_labels;
  for (const size_t column : roles_.more_labels) {
    const absl::StatusOr<float> more = ReadLabel(columns[column], row, samples);
    if (!more.ok()) return In(column, more.status());
    more_labels.push_back(*more);
  }
  samples.more_labels.insert(samples.more_labels.end(), more_labels.begin(), more_labels.end());
  for (const size_t column : tags_) samples.AddTag(text_of(column));
  samples.EndSample(*label, *weight);
  return absl::OkStatus();
}

}  // namespace parashard
