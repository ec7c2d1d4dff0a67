#include "dataset/format/csv/list_cell.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace parashard {
namespace {

std::string_view Inside(std::string_view cell) {
  return absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
}

// Takes a text in single or double quotes off the start of `rest`.
std::optional<std::string> TakeQuoted(std::string_view& rest) {
  size_t close = 1;
  while (close < rest.size() && rest[close] != rest[0]) close += rest[close] == '\\' ? 2 : 1;
  if (close >= rest.size()) return std::nullopt;
  std::string item(rest.substr(1, close - 1));
  rest.remove_prefix(close + 1);
  if (!absl::StrContains(item, '\\')) return item;
  // Unlike in C, Python's \xe9 is a character and not a byte, and JSON may escape a slash.
  const std::string as_in_c =
      absl::StrReplaceAll(item, {{"\\\\", "\\\\"}, {"\\x", "\\u00"}, {"\\/", "/"}});
  return absl::CUnescape(as_in_c, &item) ? std::optional(item) : std::nullopt;
}

// Takes a number, a boolean or a word for no value off the start of `rest`. The last gives "".
std::optional<std::string> TakeBare(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find_first_of(", \t\n"));
  rest.remove_prefix(word.size());
  const auto is = [&](std::string_view other) { return absl::EqualsIgnoreCase(word, other); };
  if (is("none") || is("null") || is("nan")) return "";
  double number = 0;
  const bool is_number =
      word.find_first_not_of("0123456789+-.eE") == word.npos && absl::SimpleAtod(word, &number);
  if (!is_number && !is("true") && !is("false")) return std::nullopt;
  return std::string(absl::StripSuffix(word, "."));  // NumPy prints 13.0 as "13.".
}

}  // namespace

std::optional<std::vector<std::string>> ReadList(std::string_view cell) {
  std::vector<std::string> items;
  for (std::string_view rest = Inside(cell); !rest.empty();) {
    std::optional<std::string> item =
        rest[0] == '\'' || rest[0] == '"' ? TakeQuoted(rest) : TakeBare(rest);
    if (!item) return std::nullopt;
    if (!item->empty()) items.push_back(*std::move(item));
    if (!rest.empty() && rest[0] != ',' && !absl::ascii_isspace(rest[0])) return std::nullopt;
    rest = absl::StripLeadingAsciiWhitespace(rest);
    rest = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(rest, ","));
  }
  return items;
}

bool LooksLikeList(std::string_view cell) {
  const std::string_view inside = Inside(cell);
  if (inside.find_first_of("[{'\"") == 0) return true;
  // A title such as "[HD] Cats, dogs [2019]" closes its first bracket early.
  return !absl::StrContains(inside, ']') &&
         (absl::StrContains(inside, ',') || absl::StrContains(inside, " ... "));
}

}  // namespace parashard
