#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/samples.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Rows that a program passes in memory, already split into cells but not yet parsed or hashed. It
// does not own the texts.
struct RawRows {
  // Returns the samples that the parser of `format` would. An error names the row and the column.
  absl::StatusOr<Samples> Parse(const Schema& schema, Format format, Spelling spelling) const;

  size_t size = 0;
  // [size, dense columns]. A text has the decimal mark of the data; a number needs none.
  std::vector<std::variant<double, std::string_view>> dense;
  std::vector<uint32_t> counts;  // [size, slots]: the number of `ids` and `weights` in each.
  std::vector<std::string_view> ids;
  std::vector<float>
      weights;           // kNoValue marks a whole cell, which the slot's separators may split.
  size_t first_row = 0;  // What errors call the first.
};

// The key that a model with this `format` and `rule` gives a trimmed id in the namespace of
// `hasher`. If ids are texts, an empty one gets a key that never occurs in training.
absl::StatusOr<Key> KeyOfId(std::string_view text, const FeatureHasher& hasher, Format format,
                            SpellingRule rule);

}  // namespace parashard
