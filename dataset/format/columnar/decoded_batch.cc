#include "dataset/format/columnar/decoded_batch.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "dataset/format/fields.h"

namespace parashard {
namespace {

// From one entry for each value to one for each row.
template <typename T>
std::vector<T> ByRow(const Column& column, size_t rows, std::vector<T> of_values) {
  if (column.indices.size() == 0 && !column.is_constant) return of_values;
  std::vector<T> of_rows(rows);
  for (size_t row = 0; row < rows; ++row) of_rows[row] = of_values[column.Begin(row)];
  return of_rows;
}

// 1 for each value that is not null.
std::vector<uint8_t> ValidityOf(const Column& column) {
  std::vector<uint8_t> valid(column.size, 1);
  const uint8_t* bits = column.validity.As<uint8_t>().data();
  for (size_t i = 0, bit = column.first; column.validity.size() > 0 && i < valid.size(); ++i, ++bit)
    valid[i] = (bits[bit / 8] >> (bit % 8)) & 1;
  return valid;
}

template <typename T>
std::vector<float> ToFloats(const Column& column) {
  const std::span<const T> numbers = column.values.As<T>().subspan(column.first, column.size);
  const std::vector<uint8_t> valid = ValidityOf(column);
  std::vector<float> floats(numbers.begin(), numbers.end());
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = valid[i] != 0 ? floats[i] : kNoValue;
  return floats;
}

}  // namespace

DecodedIds DecodeIds(const Column& column, size_t rows, const CellIds& ids, bool numbers_are_keys) {
  const bool is_raw = numbers_are_keys && !column.is_text();
  if (column.is_list() || (is_raw && !column.is_integer())) return {};
  std::vector<Key> keys(column.size);
  std::vector<uint8_t> counts = ValidityOf(column);
  if (is_raw)
    std::ranges::copy(column.values.As<Key>().subspan(column.first, column.size), keys.begin());
  Column::Scratch scratch;
  Samples unusual(0, 1);
  for (size_t i = 0; i < column.size && !is_raw; ++i) {
    if (counts[i] == 0) continue;
    const std::string_view text = Trim(column.TextOfValid(i, scratch));
    if (ids.IsOneOrdinaryId(text)) {
      keys[i] = ids.hasher()(text);
      continue;
    }
    unusual.ids.clear();
    if (!ids.Add(text, unusual).ok() || unusual.ids.size() > 1 || !unusual.id_weights.empty())
      return {};
    counts[i] = unusual.ids.size();
    if (counts[i] > 0) keys[i] = unusual.ids[0];
  }
  return {ByRow(column, rows, std::move(keys)), ByRow(column, rows, std::move(counts))};
}

std::vector<float> DecodeDense(const Column& column, size_t rows) {
  using enum Column::Type;
  if (column.is_list() || column.is_text()) return {};
  std::vector<float> floats = column.type == kInt64    ? ToFloats<int64_t>(column)
                              : column.type == kUint64 ? ToFloats<uint64_t>(column)
                              : column.type == kFloat  ? ToFloats<float>(column)
                                                       : ToFloats<double>(column);
  if (std::ranges::count_if(floats, [](float value) { return std::isinf(value); }) > 0) return {};
  return ByRow(column, rows, std::move(floats));
}

}  // namespace parashard
