#pragma once

#include <string>
#include <string_view>

#include "dataset/format/spelling.h"

namespace parashard {

// Whether `text` is a word that databases and Spark write for an empty cell. "NA" and "None" are
// not among them, as they are also real categories.
bool IsNullWord(std::string_view text);

// The fast path for most ids: if true, `text` is no null word, and is already canonical.
inline bool IsOrdinaryId(std::string_view text) {
  constexpr size_t kLongestWord = 5;  // "FALSE". The shortest exponent form, "1.0E7", is as long.
  if (text.size() > kLongestWord) return text[1] != '.' && text[2] != '.';
  return !text.empty() && text.back() <= '9' && (text.size() < kLongestWord || text[1] != '.');
}

// The canonical form of a trimmed id under `rule`, or "" if it is a null word. The result may point
// into `scratch`. The mapping is part of the checkpoint format.
std::string_view CanonicalId(std::string_view text, SpellingRule rule, std::string& scratch);

}  // namespace parashard
