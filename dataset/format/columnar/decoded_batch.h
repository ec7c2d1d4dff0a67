#pragma once

#include <cstdint>
#include <vector>

#include "dataset/format/columnar/record_batch.h"
#include "dataset/format/csv/cell_ids.h"

namespace parashard {

// The fast path for columns of one value a row. Converting a whole column in one loop takes a
// fraction of the time that its cells take row by row, and a dictionary is hashed only once.
//
// The functions return empty vectors for a column that needs the general path, as one with a bad
// row does.
struct DecodedIds {
  std::vector<Key> keys;
  std::vector<uint8_t> counts;  // 0 or 1 for each row.
};

// With `numbers_are_keys`, a whole number is not hashed.
DecodedIds DecodeIds(const Column& column, size_t rows, const CellIds& ids, bool numbers_are_keys);
std::vector<float> DecodeDense(const Column& column, size_t rows);

}  // namespace parashard
