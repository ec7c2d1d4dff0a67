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
  // For a record with no quotes. Gives up soon after the most cells that one may have.
  void SplitPlain(std::string_view record, char delimiter);
  // Takes a quoted cell, up to and with its closing quote, off the start of `rest`.
  absl::Status TakeQuoted(std::string_view& rest, bool escapes);

  absl::InlinedVector<std::string_view, 64> cells_;
  std::forward_list<std::string> unescaped_;
};

// What to add to the error of a record that cannot be cut, or has the wrong number of cells, if
// backslashes before its quotes may be the cause. Otherwise "".
std::string_view BackslashAdvice(std::string_view record, const Dialect& dialect);

}  // namespace parashard
