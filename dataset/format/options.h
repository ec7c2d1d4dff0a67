#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/hash.h"
#include "dataset/format/format.h"
#include "dataset/format/spelling.h"
#include "dataset/schema/schema.h"

namespace parashard {

enum class LabelKind {
  kBinary,
  kNumber,
  kUnused,  // For scoring: the label may be absent, and is not read.
};

// Whether files are text, or Parquet and Arrow. The latter hold the cells of csv, with types.
enum class Container { kText, kColumnar, kByEnding };

struct ColumnOptions {
  std::optional<std::string> name_space;
  bool mean = false;
  std::string separator;
  std::string weight_separator;
  uint32_t last = 0;
  std::vector<TimePart> time;
};

// Is told of each id that is hashed from a text, on the thread that parses it.
using IdObserver = std::function<void(const Slot& slot, std::string_view text, Key key)>;

struct SlotDeclaration {
  std::string name;
  bool is_float = false;
  uint32_t width = 1;  // Of a float slot.
};

// How to read samples from files: the job file's [data] section, which docs/reference/job-file.md
// explains. Column names match whatever their case and padding.
struct FormatOptions {
  bool is_for_training() const { return label_kind != LabelKind::kUnused && !is_test; }

  Format format = Format::kCsv;
  Container container = Container::kText;
  LabelKind label_kind = LabelKind::kBinary;
  std::string label;
  std::vector<std::string> more_labels;  // Only in csv. They are binary.
  std::vector<std::string> positive;
  std::vector<std::string> negative;  // If there are any, no other label is allowed.
  std::string weight;
  // Test data may lack the columns of the weight and of the instance id. Its samples then weigh 1.
  bool is_test = false;
  std::vector<std::string> dense;
  std::optional<std::vector<std::string>> sparse;  // Unset: all other columns.
  // Sparse csv columns that also give a dense value, which is missing if a cell is no number. The
  // names are canonical.
  std::vector<std::string> also_dense;
  std::vector<std::string> sparse_if_present;  // Further sparse columns, which a file may lack.
  std::string sparse_source = "data.sparse";   // What errors call `sparse`.
  std::vector<std::string> ignore;
  std::map<std::string, ColumnOptions> column;

  std::string encoding;   // Empty for the default.
  std::string delimiter;  // Empty if it is to be found from the first lines.
  bool quotes = true;
  bool escapes = false;  // In a quoted cell, a backslash escapes a quote or a backslash.
  std::optional<char> decimal;
  std::vector<std::string> columns;
  std::vector<SlotDeclaration> slots;

  std::string ins_id;  // A column or a named slot.
  bool parse_ins_id = false;
  bool parse_content = false;
  bool keeps_tags = false;  // The three above become the samples' tags, in this order.
  // A csv column, of any role, whose cell becomes the samples' last tag.
  std::string segment;
  IdObserver on_id;  // May be null. It makes parsing slower.

  // These come from the model, and not from the job file.
  Spelling spelling;
  // What an unused label was in training. It tells a label from other columns in a file with no
  // header.
  LabelKind trained_label_kind = LabelKind::kBinary;
};

}  // namespace parashard
