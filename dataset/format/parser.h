#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "common/status.h"
#include "dataset/input/records.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Reads the records of one file. Thread-safe.
class Parser {
 public:
  struct Layout {
    Schema schema;
    Dialect dialect;
    uint64_t header_line = 0;  // Records up to this line are not samples.
    size_t tag_count = 0;
    std::vector<size_t> slots_of_amounts;  // Those whose cells are numbers with many fractions.
    std::optional<char> proven_decimal;    // The mark that the first rows can only be read with.
  };

  explicit Parser(Layout layout) : layout_(std::move(layout)) {}
  virtual ~Parser() = default;

  // Adds the record's sample, if it holds one. An error names the column or slot, and may leave
  // an unfinished sample.
  virtual absl::Status Parse(std::string_view record, Samples& samples) const = 0;

  Samples NewSamples() const {
    return {layout_.schema.dense.size(), layout_.schema.slots.size(), layout_.tag_count};
  }
  const Layout& layout() const { return layout_; }

 private:
  const Layout layout_;
};

}  // namespace parashard
