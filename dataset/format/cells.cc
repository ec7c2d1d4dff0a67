#include "dataset/format/cells.h"

#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "dataset/format/fields.h"

namespace parashard {
namespace {

constexpr char kQuoteAdvice[] = ". If quotes in this data are plain text, set data.quotes = false";

}  // namespace

absl::Status Cells::Split(std::string_view record, char delimiter, bool quotes) {
  cells_.clear();
  const bool by_padding = delimiter == ' ';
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
