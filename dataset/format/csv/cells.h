#pragma once

#include <forward_list>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "common/status.h"
#include "dataset/input/records.h"

namespace parashard {

// The cells of one csv record, without their quotes and padding.
class Cells {
 public:
  // `record` must outlive the cells. A space as the delimiter stands for any run of padding.
  absl::Status Split(std::string_view record, const Dialect& dialect);

  size_t size() const { return cells_.size(); }
  std::string_view operator[](size_t index) const { return cells_[index]; }

  // The number of cells up to the last one that is not empty.
  size_t filled() const;

 private:
  // The SIMD path for a record with no quotes. Stops soon after kMaxSlots cells.
  void SplitPlain(std::string_view record, char delimiter);
  // Takes a quoted cell, up to and with its closing quote, off the start of `rest`.
  absl::Status TakeQuoted(std::string_view& rest, bool escapes);

  absl::InlinedVector<std::string_view, 64> cells_;
  std::forward_list<std::string> unescaped_;
};

// Advice for the error of a record that cannot be split or has the wrong number of cells, if
// backslashes before its quotes may be the cause. Otherwise "".
std::string_view BackslashAdvice(std::string_view record, const Dialect& dialect);

}  // namespace parashard
