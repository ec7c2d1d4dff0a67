#pragma once

// The data formats and their properties. parser.h lists the steps for adding one.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace parashard {

// Checkpoints store these numbers, so a new format goes at the end.
enum class Format : uint8_t { kCsv, kCriteo, kLibsvm, kMultislot, kSlot, kLibffm };

// What code outside a parser must know of its format. A job key that a trait names is accepted only
// for the formats that have the trait.
struct FormatTraits {
  std::string_view name;  // The value of data.format.
  // A line is delimited cells, and ids are texts instead of numbers: data.delimiter, data.quotes
  // and data.escape.
  bool has_cells = false;
  // A header or data.columns names the columns. Their types and the decimal mark are inferred.
  bool has_header = false;
  // The job chooses the label among the columns: data.label, data.weight and data.dense.
  bool has_named_label = false;
  // There can be more than one sparse slot: data.sparse, data.ignore and data.column.
  bool has_many_slots = false;
  // Each value names its slot, so a line may omit slots, and data.slots is optional.
  bool names_its_slots = false;
  // Slots go by position: data.slots is required, and data.parse_ins_id and data.parse_content put
  // tags before them.
  bool has_positional_slots = false;
  // A column or slot may hold the instance id: data.ins_id.
  bool has_named_ins_id = false;
};

// In the order of Format.
inline constexpr FormatTraits kFormats[] = {
    {.name = "csv",
     .has_cells = true,
     .has_header = true,
     .has_named_label = true,
     .has_many_slots = true,
     .has_named_ins_id = true},
    {.name = "criteo", .has_cells = true, .has_many_slots = true},
    {.name = "libsvm"},
    {.name = "multislot",
     .has_named_label = true,
     .has_many_slots = true,
     .has_positional_slots = true},
    {.name = "slot",
     .has_named_label = true,
     .has_many_slots = true,
     .names_its_slots = true,
     .has_named_ins_id = true},
    {.name = "libffm", .has_many_slots = true, .names_its_slots = true},
};

inline const FormatTraits& TraitsOf(Format format) { return kFormats[static_cast<size_t>(format)]; }

inline constexpr auto kFormatNames = [] {
  std::array<std::string_view, std::size(kFormats)> names;
  std::ranges::transform(kFormats, names.begin(), &FormatTraits::name);
  return names;
}();

}  // namespace parashard
