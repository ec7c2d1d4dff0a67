#include "common/text.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace parashard {
namespace {

// The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t change = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 80;
  size_t kept = std::min(text.size(), kLongest);
  while (kept > 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;  // Inside UTF-8.
  std::string quoted = "\"";
  for (const char c : text.substr(0, kept)) {
    quoted += absl::ascii_iscntrl(c) ? absl::CHexEscape({&c, 1}) : std::string(1, c);
  }
  return absl::StrCat(quoted, kept < text.size() ? "...\"" : "\"");
}

std::string WithCommas(uint64_t number) {
  if (number < 1000) return absl::StrCat(number);
  return absl::StrFormat("%s,%03d", WithCommas(number / 1000), number % 1000);
}

std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(WithCommas(count), " ", noun, count == 1 ? "" : "s");
}

std::string Listed(std::vector<std::string> names) {
  constexpr size_t kMaxNamed = 8;
  if (names.size() > kMaxNamed) {
    names[kMaxNamed] = absl::StrCat(names.size() - kMaxNamed, " more");
    names.resize(kMaxNamed + 1);
  }
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrCat(absl::StrJoin(names.begin(), names.end() - 1, ", "), " and ", names.back());
}

std::string Listed(std::string_view noun, const std::vector<uint32_t>& numbers) {
  std::vector<std::string> names;
  names.reserve(numbers.size());
  for (const uint32_t number : numbers) names.push_back(absl::StrCat(noun, " ", number));
  return Listed(std::move(names));
}

std::string FormatSeconds(Seconds duration) {
  if (duration.count() < 10) return absl::StrCat(std::round(duration.count() * 10) / 10, " s");
  const int64_t seconds = std::llround(duration.count());
  if (seconds < 120) return absl::StrCat(seconds, " s");
  if (seconds < 3600) return absl::StrCat(seconds / 60, " min ", seconds % 60, " s");
  return absl::StrCat(seconds / 3600, " h ", seconds / 60 % 60, " min");
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return Counted(bytes, "byte");
  constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  double amount = bytes / 1024.0;
  for (; amount >= 1024 && unit + 1 < std::size(kUnits); ++unit) amount /= 1024;
  return absl::StrCat(std::round(amount * 10) / 10, " ", kUnits[unit]);
}

absl::StatusOr<uint64_t> ParseBytes(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  std::string_view unit = absl::StripAsciiWhitespace(std::string_view(lower).substr(digits));
  absl::ConsumeSuffix(&unit, "b");
  const bool is_binary = unit.size() == 2 && absl::ConsumeSuffix(&unit, "i");
  const size_t power = unit.size() == 1 ? std::string_view("kmgt").find(unit) + 1 : 0;
  double amount = 0;
  if (absl::SimpleAtod(lower.substr(0, digits), &amount) && (unit.empty() || power > 0)) {
    amount *= std::pow(is_binary ? 1024 : 1000, power);
    if (amount < 0x1p62) return static_cast<uint64_t>(amount);
  }
  return Invalid(Quoted(text), " is not a size such as 512MiB or 8GiB");
}

std::string Nearest(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestWord = 200;
  const std::string lower = absl::AsciiStrToLower(word.substr(0, kLongestWord));
  std::string nearest;
  size_t best = lower.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    const size_t distance =
        EditDistance(lower, absl::AsciiStrToLower(candidate.substr(0, kLongestWord)));
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string DidYouMean(std::string_view word, std::span<const std::string> candidates) {
  const std::string nearest = Nearest(word, candidates);
  return nearest.empty() ? "" : absl::StrCat(" Did you mean ", Quoted(nearest), "?");
}

}  // namespace parashard
