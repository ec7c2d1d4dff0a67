#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// Which decimal marks some numbers were read with. A file that is opened before the model's mark
// is known has only its own first rows to go by, so its numbers are checked afterwards.
struct DecimalEvidence {
  struct Mark {
    bool is_proven = false;  // Some number can be read with this mark only.
    // The first number, with its place, that was read with this mark and has another value with
    // the other one. Empty if there is none.
    std::string assumed_for;
  };

  void Merge(const DecimalEvidence& other);

  // Gives `known`, or without that the mark that the numbers show, if any. Fails if a number was
  // read with a mark that `known` or another number contradicts.
  absl::StatusOr<std::optional<char>> Settle(std::optional<char> known) const;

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
