#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Rows that a program has cut into cells, which still say what a file would.
struct RawRows {
  // Makes what the reader of `format` would. An error names the row, from 0, and the column.
  absl::StatusOr<Samples> Parse(const Schema& schema, Format format, Spelling spelling) const;

  size_t size = 0;
  // [size, dense columns]. A text has the decimal mark of the data; a number needs none.
  std::vector<std::variant<double, std::string>> dense;
  std::vector<uint32_t> counts;  // [size, slots]: how many of the next two each has.
  std::vector<std::string> ids;
  std::vector<float> weights;  // kNoValue marks a whole cell, which the slot's separators may cut.
};

// The key that a model with this `format` and `rule` gives one trimmed id in the namespace of
// `hasher`. Where ids are texts, an empty one has a key that training never makes.
absl::StatusOr<Key> KeyOfId(std::string_view text, const FeatureHasher& hasher, Format format,
                            SpellingRule rule);

}  // namespace parashard
