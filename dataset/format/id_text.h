#pragma once

#include <string>
#include <string_view>

#include "dataset/format/spelling.h"

namespace parashard {

// Whether `text` is a word that databases and Spark write for an empty cell. "NA" and "None" are
// not among them, as they are also real categories.
bool IsNullWord(std::string_view text);

// A quick test that passes most ids: neither IsNullWord nor CanonicalId has anything to do.
inline bool IsOrdinaryId(std::string_view text) {
  constexpr size_t kLongestWord = 5;  // "FALSE". The shortest exponent form, "1.0E7", is as long.
  if (text.size() > kLongestWord) return text[1] != '.' && text[2] != '.';
  return !text.empty() && text.back() <= '9' && (text.size() < kLongestWord || text[1] != '.');
}

// The one text that stands for all spellings of a trimmed id under `rule`, or "" if it is no id.
// The result may point into `scratch`. It is part of the checkpoint format.
std::string_view CanonicalId(std::string_view text, SpellingRule rule, std::string& scratch);

}  // namespace parashard
