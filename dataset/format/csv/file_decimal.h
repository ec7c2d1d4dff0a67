#pragma once

#include <optional>
#include <string_view>

#include "common/status.h"
#include "dataset/format/options.h"
#include "dataset/schema/decimal_evidence.h"

namespace parashard {

// The decimal mark of one csv file's numeric columns.
//
// data.decimal decides if it is set, and otherwise the model's mark. A file whose first rows prove
// the other mark is still read, but a number such as 1.234, which the two marks give different
// values, is refused there.
class FileDecimal {
 public:
  // `proven` is the mark that the file's first rows prove.
  FileDecimal(const FormatOptions& options, std::optional<char> proven);

  std::optional<char> mark() const { return mark_; }

  // Whether each number that is read with mark() must also pass Check.
  bool needs_checks() const { return conflicts_with_model_ || is_unresolved_; }
  // Refuses an ambiguous number if the file and the model have different marks. While the model has
  // no mark, adds to `evidence`.
  absl::Status Check(std::string_view number, std::string_view column,
                     DecimalEvidence& evidence) const;

 private:
  std::optional<char> mark_;
  bool conflicts_with_model_;
  bool is_unresolved_;
};

}  // namespace parashard
