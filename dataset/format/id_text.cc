#include "dataset/format/id_text.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace parashard {
namespace {

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// Java, and so Spark and Hive, write a double from 10^7 on as "1.2345678E7". Writes out such a
// whole number, if a double holds it exactly. Other forms stay as they are: "03e48276" is a
// hexadecimal id, and a spreadsheet's "1.23457E+11" has lost digits.
bool ExpandExponent(std::string_view text, std::string& whole) {
  constexpr size_t kMinExponent = 7;
  constexpr size_t kMaxExponent = 15;
  const bool is_negative = absl::ConsumePrefix(&text, "-");
  const size_t e = text.find('E');
  if (e == text.npos || e < 2 || text[0] < '1' || text[0] > '9' || text[1] != '.') return false;
  const std::string_view fraction = text.substr(2, e - 2);
  const std::string_view power = text.substr(e + 1);
  size_t exponent = 0;
  if (!IsDigits(fraction) || !IsDigits(power) || power[0] == '0' ||
      !absl::SimpleAtoi(power, &exponent) || exponent < kMinExponent || exponent > kMaxExponent ||
      fraction.size() > exponent) {
    return false;
  }
  whole.assign(1, text[0]).append(fraction).append(exponent - fraction.size(), '0');
  uint64_t value = 0;
  if (!absl::SimpleAtoi(whole, &value) || value >= uint64_t{1} << 53) return false;
  if (is_negative) whole.insert(0, 1, '-');
  return true;
}

}  // namespace

bool IsNullWord(std::string_view text) {
  return text == "NULL" || text == "null" || text == "\\N" || text == "NaN";
}

std::string_view CanonicalId(std::string_view text, SpellingRule rule, std::string& scratch) {
  if (rule == SpellingRule::kVerbatim || IsOrdinaryId(text)) return text;
  if (IsNullWord(text)) return "";
  if (text == "True" || text == "TRUE") return "true";
  if (text == "False" || text == "FALSE") return "false";
  return ExpandExponent(text, scratch) ? scratch : text;
}

}  // namespace parashard
