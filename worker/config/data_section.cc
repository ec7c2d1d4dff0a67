#include "worker/config/data_section.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/io/encoding.h"
#include "common/text.h"
#include "dataset/schema/limits.h"
#include "model/spec.h"

namespace parashard {
namespace {

using Names = std::vector<std::string>;

std::vector<TimePart> ReadTimeParts(Section& column) {
  const std::optional<Names> names = column.Texts("time");
  std::set<TimePart> parts;
  for (const std::string& name : names.value_or(Names())) {
    const auto* found = std::ranges::find(kTimePartNames, name);
    if (found != std::end(kTimePartNames))
      parts.insert(static_cast<TimePart>(found - kTimePartNames));
  }
  if (names && (names->empty() || parts.size() < names->size()))
    column.Reject("time", "must list some of " + absl::StrJoin(kTimePartNames, ", "));
  return {parts.begin(), parts.end()};
}

void ReadColumnSettings(Section& data, bool has_cells, FormatOptions& options) {
  constexpr std::string_view kPoolings[] = {"sum", "mean"};
  Section columns = data.Child("column");
  for (const std::string& name : columns.Keys()) {
    Section column = columns.Child(name);
    ColumnOptions settings;
    settings.last = column.Integer("last", 1, kMaxIds).value_or(0);
    settings.time = ReadTimeParts(column);
    if (!settings.time.empty() && !has_cells)
      column.Reject("time", "needs csv, Parquet or Arrow data");
    settings.name_space = column.Text("namespace");
    settings.mean = column.Choice<bool>("pooling", kPoolings).value_or(false);
    if (has_cells) {
      settings.separator = column.Text("separator").value_or("");
      settings.weight_separator = column.Text("weight_separator").value_or("");
    } else {
      for (const char* key : {"separator", "weight_separator"})
        column.NoteIgnored(key, "on ids that are numbers");
    }
    if (!settings.separator.empty() && settings.separator == settings.weight_separator) {
      column.Reject("weight_separator", "must differ from the separator");
    }
    // Buckets are the one setting of a dense column.
    if (column.Keys() != Names{"buckets"}) options.column[name] = std::move(settings);
  }
}

std::string ReadDelimiter(Section& data) {
  const std::optional<std::string> text = data.Text("delimiter");
  if (!text) return "";
  // As single quotes, or a shell, leave them.
  if (text == "\\t") return "\t";
  if (text == "\\x01" || text == "\\001" || text == "\\u0001") return "\x01";
  if (text->empty() || text->find_first_of("\"\r\n") != text->npos)
    data.Reject("delimiter", "must be one or more characters, and have no quote or line end");
  return *text;
}

bool ReadEscapes(Section& data) {
  const std::optional<std::string> text = data.Text("escape");
  if (text && text != "\\" && text != "\"")
    data.Reject("escape", "must be '\"' or '\\', not " + Quoted(*text));
  return text == "\\";
}

std::string ReadEncoding(Section& data) {
  const std::optional<std::string> name = data.Text("encoding");
  if (name && !IsKnownEncoding(*name)) {
    data.Reject("encoding", absl::StrCat("must be one of iconv's names, such as \"UTF-8\", "
                                         "\"windows-1252\", \"latin1\", \"UTF-16LE\" or "
                                         "\"GB18030\", not ",
                                         Quoted(*name)));
  }
  return name.value_or("");
}

void ReadLabelValues(Section& data, FormatOptions& options) {
  const std::optional<Names> positive = data.Texts("positive");
  if (positive && positive->empty()) data.Reject("positive", "must have at least one label");
  options.positive = positive.value_or(Names());
  options.negative = data.Texts("negative").value_or(Names());
  if (!options.negative.empty() && !positive) data.Reject("negative", "needs data.positive");
  for (const std::string& label : options.negative) {
    const auto is_it = [&](const std::string& other) {
      return absl::EqualsIgnoreCase(label, other);
    };
    if (std::ranges::any_of(options.positive, is_it))
      data.Reject("negative",
                  absl::StrCat("has ", Quoted(label), ", which is also in data.positive"));
  }
}

std::vector<SlotDeclaration> ReadSlots(Section& data) {
  constexpr std::string_view kTypes[] = {"uint64", "float", "int64",
                                         "float32"};  // The last two are Paddle's.
  std::vector<SlotDeclaration> slots;
  for (Section& entry : data.Children("slots")) {
    SlotDeclaration& slot = slots.emplace_back();
    slot.name = entry.Text("name").value_or("");
    slot.is_float = entry.Choice<size_t>("type", kTypes).value_or(0) % 2 == 1;
    slot.width = entry.Integer("width", 1, kMaxDenseWidth).value_or(1);
    if (slot.name.empty()) entry.Reject("name", "is required");
  }
  return slots;
}

void ReadFormatName(Section& data, FormatOptions& options) {
  std::vector<std::string_view> names(kFormatNames.begin(), kFormatNames.end());
  names.insert(names.end(), {"parquet", "arrow"});
  const std::optional<size_t> index = data.Choice<size_t>("format", names);
  if (index && *index < kFormatNames.size()) {
    options.format = static_cast<Format>(*index);
  } else {
    options.container = index ? Container::kColumnar : Container::kByEnding;
  }
}

void ReadLabels(Section& data, FormatOptions& options) {
  constexpr size_t kMost = ModelSpec::kMaxLabels;
  const Names labels = data.Texts("label").value_or(Names());
  if (labels.empty()) return;
  options.label = labels[0];
  options.more_labels.assign(labels.begin() + 1, labels.end());
  if (labels.size() > kMost)
    data.Reject("label", absl::StrCat("can name up to ", kMost, " columns"));
  if (labels.size() > 1 && options.format != Format::kCsv)
    data.Reject("label", "can name several columns only in csv, Parquet or Arrow data");
}

}  // namespace

FormatOptions ReadFormat(Section& data) {
  FormatOptions options;
  ReadFormatName(data, options);
  const Format format = options.format;
  const FormatTraits& traits = TraitsOf(format);
  const bool has_cells = traits.has_cells;
  const auto applies = [&](bool condition, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (!condition)
        data.NoteIgnored(key,
                         absl::StrCat("on ", kFormatNames[static_cast<size_t>(format)], " data"));
    }
    return condition;
  };

  ReadLabelValues(data, options);
  options.encoding = ReadEncoding(data);
  constexpr std::string_view kDecimals[] = {".", ","};
  if (const auto index = data.Choice<size_t>("decimal", kDecimals))
    options.decimal = kDecimals[*index][0];
  if (applies(traits.has_named_label, {"label", "weight", "dense"})) {
    ReadLabels(data, options);
    options.weight = data.Text("weight").value_or("");
    options.dense = data.Texts("dense").value_or(Names());
    if (options.label.empty()) {
      data.Reject("label",
                  format == Format::kCsv
                      ? "is required for csv data: it names the column to predict. For "
                        "other data, set data.format"
                      : absl::StrCat("is required for ", kFormatNames[static_cast<size_t>(format)],
                                     " data: it names the slot to predict"));
    }
  }
  if (applies(traits.has_many_slots, {"sparse", "ignore", "column"})) {
    options.sparse = data.Texts("sparse");
    options.ignore = data.Texts("ignore").value_or(Names());
    ReadColumnSettings(data, has_cells, options);
  }
  if (applies(has_cells, {"delimiter", "quotes", "escape"})) {
    options.delimiter = ReadDelimiter(data);
    options.quotes = data.Boolean("quotes").value_or(true);
    options.escapes = ReadEscapes(data);
  }
  if (applies(traits.has_header, {"columns"}))
    options.columns = data.Texts("columns").value_or(Names());
  if (applies(traits.has_positional_slots || traits.names_its_slots, {"slots"}))
    options.slots = ReadSlots(data);
  if (traits.has_positional_slots && options.slots.empty()) {
    data.Reject("slots", "is required for multislot data: it lists the slots of a line, in order");
  }
  if (applies(traits.has_named_ins_id, {"ins_id"}))
    options.ins_id = data.Text("ins_id").value_or("");
  if (applies(traits.has_positional_slots, {"parse_ins_id", "parse_content"})) {
    options.parse_ins_id = data.Boolean("parse_ins_id").value_or(false);
    options.parse_content = data.Boolean("parse_content").value_or(false);
  }
  return options;
}

}  // namespace parashard
