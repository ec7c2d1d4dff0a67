#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"

namespace parashard {

// A histogram of the slots in data whose values name their slots.
struct SlotCounts {
  // Fails if there are too many.
  absl::Status Add(std::string_view record);
  void Merge(const SlotCounts& other);

  // For sending it to another process.
  std::string ToText() const;
  static SlotCounts FromText(std::string_view text);

  // The slots, each with its most frequent number of values as its width. Numeric names sort by
  // value.
  std::vector<SlotDeclaration> Declarations() const;

  // By canonical name and then by a number of values: the lines that have so many.
  std::map<std::string, std::map<uint32_t, uint64_t>, std::less<>> lines;
};

}  // namespace parashard
