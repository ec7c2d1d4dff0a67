#pragma once

// The formats whose words name their slots, which may come in any order, repeat or be absent:
// slot, with words of "NAME:VALUE"; and libffm, with a label and then "FIELD:INDEX:VALUE".

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"

namespace parashard {

// Reads the slots of `options.slots`, and passes over any others.
absl::StatusOr<std::unique_ptr<Parser>> MakeNamedSlotParser(FormatOptions options);

// Which slots some data has.
struct SlotCensus {
  // Fails if there are too many.
  absl::Status Add(std::string_view record);
  void Merge(const SlotCensus& other);

  // For sending it to another process.
  std::string ToText() const;
  static SlotCensus FromText(std::string_view text);

  // With the usual number of its values as each one's width. Numbers come in their order.
  std::vector<SlotDeclaration> Declarations() const;

  // By canonical name and then by a number of values: the lines that have so many.
  std::map<std::string, std::map<uint32_t, uint64_t>, std::less<>> lines;
};

}  // namespace parashard
