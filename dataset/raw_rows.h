#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/samples.h"
#include "dataset/schema.h"

namespace parashard {

// Rows that a program has cut into cells, which still say what a file would.
struct RawRows {
  // Makes what the reader of `format` would. An error names the row, from 0, and the column.
  absl::StatusOr<Samples> Parse(const Schema& schema, Format format) const;

  size_t size = 0;
  std::vector<std::string> dense;  // [size, dense columns]
  std::vector<uint32_t> counts;    // [size, slots]: how many of the next two each has.
  std::vector<std::string> ids;
  std::vector<float> weights;  // kNoValue marks a whole cell, which the slot's separators may cut.
};

}  // namespace parashard
