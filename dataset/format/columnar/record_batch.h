#pragma once

// Rows of a Parquet or Arrow file, in Arrow's memory layout. Apache Arrow decodes them, and
// python/parashard/_arrow.py casts its many types to the few that are here.

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/buffer.h"
#include "common/status.h"

namespace parashard {

// A row's cell is one value or, in a column of lists, any number of them.
struct Column {
  enum class Type : uint8_t {
    kInt64,
    kUint64,
    kFloat,
    kDouble,
    kText,
    kDecimal,  // As text, with a decimal point.
  };
  using Scratch = std::array<char, 48>;

  bool is_list() const { return list_offsets.size() > 0; }
  bool is_text() const { return type == Type::kText || type == Type::kDecimal; }
  bool is_integer() const { return type == Type::kInt64 || type == Type::kUint64; }

  // The values of `row` have the indexes from Begin(row) up to End(row).
  size_t Begin(size_t row) const {
    if (is_list()) return list_offsets.As<int64_t>()[row];
    return indices.size() > 0 ? indices.As<int32_t>()[row] : is_constant ? 0 : row;
  }
  size_t End(size_t row) const { return is_list() ? Begin(row + 1) : Begin(row) + 1; }

  bool IsNull(size_t index) const {
    const size_t bit = first + index;
    return validity.size() > 0 && ((validity.As<uint8_t>()[bit / 8] >> (bit % 8)) & 1) == 0;
  }
  template <typename T>
  T Value(size_t index) const {
    return values.As<T>()[first + index];
  }
  // Of a value that is neither null nor text.
  double Number(size_t index) const;
  // The value as a csv file would have it, which is empty for a null. It may point into `scratch`.
  std::string_view Text(size_t index, Scratch& scratch) const {
    return IsNull(index) ? std::string_view() : TextOfValid(index, scratch);
  }
  std::string_view TextOfValid(size_t index, Scratch& scratch) const {
    if (!is_text()) return Format(index, scratch);
    const int32_t* bounds = &values.As<int32_t>()[first + index];
    return {text.data() + bounds[0], static_cast<size_t>(bounds[1] - bounds[0])};
  }
  std::string_view Format(size_t index, Scratch& scratch) const;
  // As Python prints a number: with the fewest digits, and an exponent only for extreme magnitudes.
  // NaN is empty.
  template <typename T>
  static std::string_view Print(T number, Scratch& scratch);

  // A column that has `text` in every row.
  static Column Constant(std::string_view text);

  Type type = Type::kText;
  size_t first = 0;  // The place of the value 0 in `validity` and `values`.
  size_t size = 0;   // The number of values.
  Buffer validity;   // A bit for each value. Empty if none is null.
  Buffer values;     // For texts, their int32 offsets in `text`.
  Buffer text;
  Buffer list_offsets;  // One int64 more than there are rows.
  Buffer indices;       // An int32 for each row, if the values are a dictionary.
  bool is_constant = false;
};

template <typename T>
std::string_view Column::Print(T number, Scratch& scratch) {
  if constexpr (std::is_integral_v<T>) {
    return {scratch.data(), std::to_chars(scratch.begin(), scratch.end(), number).ptr};
  } else {
    if (std::isnan(number)) return "";
    const bool is_fixed =
        number == 0 || (std::abs(number) >= T{1} / 10'000 && std::abs(number) < 1e16);
    const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
    return {scratch.data(), std::to_chars(scratch.begin(), scratch.end(), number, format).ptr};
  }
}

struct RecordBatch {
  size_t rows = 0;
  std::vector<Column> columns;
  uint64_t first_row = 0;  // In the file, from 0.
};

// An open file. Errors do not name it. Not thread-safe.
class ColumnarFile {
 public:
  virtual ~ColumnarFile() = default;

  virtual const std::vector<std::string>& names() const = 0;
  // The number of rows in each row group.
  virtual const std::vector<uint64_t>& group_sizes() const = 0;

  // Reads only `columns` of `groups`, both in the order given. Call it once, before Next.
  virtual absl::Status Select(const std::vector<size_t>& columns,
                              const std::vector<size_t>& groups) = 0;
  // The next rows, which all lie in one group. Returns none at the end.
  virtual absl::StatusOr<RecordBatch> Next() = 0;
};

// Opens the file at `path`, or else its `contents`. Thread-safe.
using OpenColumnar = std::function<absl::StatusOr<std::unique_ptr<ColumnarFile>>(
    const std::string& path, const std::optional<Buffer>& contents)>;

}  // namespace parashard
