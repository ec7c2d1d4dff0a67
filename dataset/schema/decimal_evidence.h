#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// Records which decimal marks numbers were parsed with. A file that is opened before the model's
// mark is known can use only its own first rows, so its numbers are checked afterwards.
struct DecimalEvidence {
  struct Mark {
    bool is_proven = false;  // Some number can be read with this mark only.
    // The first ambiguous number that was read with this mark, with its location. Empty if none.
    std::string assumed_for;
  };

  void Merge(const DecimalEvidence& other);

  // Returns `known`, or without that the mark that the numbers show, if any. Fails if a number was
  // read with a mark that `known` or another number contradicts.
  absl::StatusOr<std::optional<char>> Resolve(std::optional<char> known) const;

  // For sending it to another process.
  std::string ToText() const;
  static DecimalEvidence FromText(std::string_view text);

  Mark point;
  Mark comma;
};

// "a decimal point" or "a decimal comma".
inline std::string_view NameOfMark(char mark) {
  return mark == ',' ? "a decimal comma" : "a decimal point";
}

}  // namespace parashard
