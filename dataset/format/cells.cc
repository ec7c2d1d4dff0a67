#include "dataset/format/cells.h"

#include <emmintrin.h>

#include <bit>

#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

constexpr char kQuoteAdvice[] = ". If quotes in this data are plain text, set data.quotes = false";

absl::Status TooManyCells() {
  return Invalid("the line has more than ", WithCommas(kMaxSlots), " cells, which is the limit");
}

}  // namespace

void Cells::SplitPlain(std::string_view record, char delimiter) {
  constexpr size_t kStep = sizeof(__m128i);
  const char* start = record.data();
  const auto end_cell = [&](const char* end) {
    cells_.push_back(Trim({start, end}));
    start = end + 1;
  };
  const char* next = record.data();
  for (; next + kStep <= record.end() && size() <= kMaxSlots; next += kStep) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(next));
    for (uint32_t found = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(delimiter)));
         found != 0; found &= found - 1) {
      end_cell(next + std::countr_zero(found));
    }
  }
  for (; next < record.end() && size() <= kMaxSlots; ++next) {
    if (*next == delimiter) end_cell(next);
  }
  end_cell(record.end());
}

absl::Status Cells::Split(std::string_view record, char delimiter, bool quotes) {
  cells_.clear();
  const bool by_padding = delimiter == ' ';
  if (!by_padding && (!quotes || record.find('"') == std::string_view::npos)) {
    SplitPlain(record, delimiter);
    return size() > kMaxSlots ? TooManyCells() : absl::OkStatus();
  }
  const auto is_delimiter = [&](char c) { return by_padding ? IsPadding(c) : c == delimiter; };
  const auto skip_padding = [&](std::string_view& text) {
    while (!text.empty() && IsPadding(text[0]) && (by_padding || text[0] != delimiter)) {
      text.remove_prefix(1);
    }
  };
  std::string_view rest = by_padding ? Trim(record) : record;
  while (true) {
    skip_padding(rest);
    if (rest.starts_with('"') && quotes) [[unlikely]] {
      PS_RETURN_IF_ERROR(TakeQuoted(rest));
      if (!by_padding) skip_padding(rest);
      if (!rest.empty() && !is_delimiter(rest[0])) {
        return Invalid("cell ", size(), " goes on after its closing quote, with ", Quoted(rest),
                       kQuoteAdvice);
      }
    } else {
      size_t end = 0;
      while (end < rest.size() && !is_delimiter(rest[end])) ++end;
      cells_.push_back(Trim(rest.substr(0, end)));
      rest.remove_prefix(end);
    }
    if (size() > kMaxSlots) return TooManyCells();
    if (rest.empty()) return absl::OkStatus();
    rest.remove_prefix(1);
  }
}

absl::Status Cells::TakeQuoted(std::string_view& rest) {
  size_t close = rest.find('"', 1);
  bool has_doubled = false;
  while (close != std::string_view::npos && rest.substr(close).starts_with("\"\"")) {
    has_doubled = true;
    close = rest.find('"', close + 2);
  }
  if (close == std::string_view::npos) {
    return Invalid("cell ", size() + 1, " opens a quote that is never closed", kQuoteAdvice);
  }
  std::string_view cell = rest.substr(1, close - 1);
  if (has_doubled || cell.find('\r') != std::string_view::npos) {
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

}  // namespace parashard
