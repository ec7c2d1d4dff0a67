#include "dataset/format/csv/cells.h"

#include <emmintrin.h>

#include <array>
#include <bit>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

constexpr char kQuoteAdvice[] = ". If quotes in this data are plain text, set data.quotes = false";

absl::Status TooManyCells() {
  return Invalid("the line has more than ", WithCommas(kMaxSlots), " cells, which is the limit");
}

// The end of each block's cells is a mispredicted branch, so blocks are several vectors long.
constexpr size_t kBlock = 64;

// A bit for each byte that is `wanted`, in the block of `text` that starts at `first`.
uint64_t FindAll(std::string_view text, size_t first, char wanted) {
  // The last block overlaps the one before, or else is a padded copy.
  std::array<char, kBlock> padded;
  const char* block = padded.data();
  size_t overlap = 0;
  if (text.size() < kBlock) {
    padded.fill(static_cast<char>(~wanted));
    text.copy(padded.data(), kBlock);
  } else {
    overlap = first - std::min(first, text.size() - kBlock);
    block = text.data() + first - overlap;
  }
  uint64_t found = 0;
  for (size_t i = 0; i < kBlock; i += sizeof(__m128i)) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + i));
    found |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted))))
             << i;
  }
  return found >> overlap;
}

}  // namespace

void Cells::SplitPlain(std::string_view record, char delimiter) {
  const char* start = record.data();
  for (size_t first = 0; first < record.size() && size() <= kMaxSlots; first += kBlock) {
    uint64_t found = FindAll(record, first, delimiter);
    const size_t known = size();
    cells_.resize(known + std::popcount(found));
    for (std::string_view* cell = cells_.data() + known; found != 0; found &= found - 1) {
      const char* end = record.data() + first + std::countr_zero(found);
      *cell++ = Trim({start, end});
      start = end + 1;
    }
  }
  cells_.push_back(Trim({start, record.end()}));
}

absl::Status Cells::Split(std::string_view record, const Dialect& dialect) {
  cells_.clear();
  const std::string_view delimiter = dialect.delimiter;
  const bool by_padding = delimiter == " ";
  if (!by_padding && delimiter.size() == 1 &&
      (!dialect.quotes || record.find('"') == std::string_view::npos)) {
    SplitPlain(record, delimiter[0]);
    return size() > kMaxSlots ? TooManyCells() : absl::OkStatus();
  }
  const auto starts_with_delimiter = [&](std::string_view text) {
    if (by_padding) return IsPadding(text[0]);
    return text[0] == delimiter[0] && (delimiter.size() == 1 || text.starts_with(delimiter));
  };
  const auto skip_padding = [&](std::string_view& text) {
    while (!text.empty() && IsPadding(text[0]) && (by_padding || !starts_with_delimiter(text))) {
      text.remove_prefix(1);
    }
  };
  const auto bad_quotes = [&](const absl::Status& error) {
    const std::string_view advice = BackslashAdvice(record, dialect);
    return Invalid(error.message(), advice.empty() ? kQuoteAdvice : advice);
  };
  std::string_view rest = by_padding ? Trim(record) : record;
  while (true) {
    skip_padding(rest);
    if (rest.starts_with('"') && dialect.quotes) [[unlikely]] {
      if (const absl::Status taken = TakeQuoted(rest, dialect.escapes); !taken.ok())
        return bad_quotes(taken);
      if (!by_padding) skip_padding(rest);
      if (!rest.empty() && !starts_with_delimiter(rest)) {
        return bad_quotes(
            Invalid("cell ", size(), " goes on after its closing quote, with ", Quoted(rest)));
      }
    } else {
      const std::string_view start = rest;
      while (!rest.empty() && !starts_with_delimiter(rest)) rest.remove_prefix(1);
      cells_.push_back(Trim(start.substr(0, start.size() - rest.size())));
    }
    if (size() > kMaxSlots) return TooManyCells();
    if (rest.empty()) return absl::OkStatus();
    rest.remove_prefix(delimiter.size());
  }
}

absl::Status Cells::TakeQuoted(std::string_view& rest, bool escapes) {
  size_t close = FindClosingQuote(rest, 0, escapes);
  bool has_doubled = false;
  while (close != std::string_view::npos && rest.substr(close).starts_with("\"\"")) {
    has_doubled = true;
    close = FindClosingQuote(rest, close + 1, escapes);
  }
  if (close == std::string_view::npos)
    return Invalid("cell ", size() + 1, " opens a quote that is never closed");
  std::string_view cell = rest.substr(1, close - 1);
  if (escapes && absl::StrContains(cell, '\\')) {
    cell = unescaped_.emplace_front(absl::StrReplaceAll(
        cell, {{"\\\\", "\\"}, {"\\\"", "\""}, {"\"\"", "\""}, {"\r\n", "\n"}, {"\r", "\n"}}));
  } else if (has_doubled || absl::StrContains(cell, '\r')) {
    cell = unescaped_.emplace_front(
        absl::StrReplaceAll(cell, {{"\"\"", "\""}, {"\r\n", "\n"}, {"\r", "\n"}}));
  }
  cells_.push_back(Trim(cell));
  rest.remove_prefix(close + 1);
  return absl::OkStatus();
}

size_t Cells::filled() const {
  size_t count = size();
  while (count > 0 && cells_[count - 1].empty()) --count;
  return count;
}

std::string_view BackslashAdvice(std::string_view record, const Dialect& dialect) {
  if (!dialect.quotes || dialect.escapes || !absl::StrContains(record, "\\\"")) return "";
  return ". If a backslash escapes quotes in this data, as in Spark's, set data.escape = '\\'";
}

}  // namespace parashard
