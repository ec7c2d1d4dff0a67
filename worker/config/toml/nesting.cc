#include "worker/config/toml/nesting.h"

#include <algorithm>
#include <string>

namespace parashard {
namespace {

// The place of the last character of the string that starts at `start`.
size_t EndOfString(std::string_view toml, size_t start) {
  const char quote = toml[start];
  const std::string triple(3, quote);
  const bool is_multiline = toml.substr(start).starts_with(triple);
  for (size_t i = start + (is_multiline ? 3 : 1); i < toml.size(); ++i) {
    if (toml[i] == '\\' && quote == '"') {
      ++i;
    } else if (!is_multiline && toml[i] == quote) {
      return i;
    } else if (is_multiline && toml.substr(i).starts_with(triple)) {
      // Its text may itself end in quotes.
      return std::min(toml.find_first_not_of(quote, i), toml.size()) - 1;
    }
  }
  return toml.size();
}

}  // namespace

// It need only be right for as far as the document is valid, since the parser stops there.
std::optional<size_t> FindDeepNesting(std::string_view toml) {
  size_t parts = 1;
  size_t brackets = 0;
  for (size_t i = 0; i < toml.size(); ++i) {
    const char c = toml[i];
    if (c == '"' || c == '\'') i = EndOfString(toml, i);
    if (c == '#') i = std::min(toml.find('\n', i), toml.size()) - 1;
    if (c == '.') ++parts;
    if (c == '=' || c == ',' || c == '\n') parts = 1;
    if (c == '[' || c == '{') ++brackets;
    if ((c == ']' || c == '}') && brackets > 0) --brackets;
    if (std::max(parts, brackets) > kMaxNesting)
      return 1 + std::ranges::count(toml.substr(0, i), '\n');
  }
  return std::nullopt;
}

}  // namespace parashard
