#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"

namespace parashard {

// Which slots some data has, in a format whose words name them.
struct SlotCounts {
  // Fails if there are too many.
  absl::Status Add(std::string_view record);
  void Merge(const SlotCounts& other);

  // For sending it to another process.
  std::string ToText() const;
  static SlotCounts FromText(std::string_view text);

  // With the usual number of its values as each one's width. Numbers come in their order.
  std::vector<SlotDeclaration> Declarations() const;

  // By canonical name and then by a number of values: the lines that have so many.
  std::map<std::string, std::map<uint32_t, uint64_t>, std::less<>> lines;
};

}  // namespace parashard
