#include "dataset/input/records.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/io/encoding.h"
#include "dataset/schema/limits.h"

namespace parashard {
namespace {

constexpr size_t kNone = std::string_view::npos;

// The index of the line end that closes the record at the start of `text`.
size_t FindQuotedEnd(std::string_view text, const Dialect& dialect, char newline) {
  const std::string& delimiter = dialect.delimiter;
  bool at_cell_start = true;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == newline) return i;
    if (c == '"' && at_cell_start) {
      // A doubled quote closes and opens again, as `at_cell_start` stays set.
      i = FindClosingQuote(text, i, dialect.escapes);
      if (i == kNone) return kNone;
    } else if (c == delimiter[0] &&
               (delimiter.size() == 1 || text.substr(i).starts_with(delimiter))) {
      at_cell_start = true;
      i += delimiter.size() - 1;
    } else if (c != ' ' && c != '\t') {
      at_cell_start = false;
    }
  }
  return kNone;
}

bool IsBlank(std::string_view line, std::string_view delimiter) {
  // Ctrl-Z ends some DOS files.
  return std::ranges::all_of(line, [&](char c) {
    return (absl::ascii_isspace(c) || c == '\x1a') && (c != '\t' || delimiter != "\t");
  });
}

}  // namespace

size_t FindClosingQuote(std::string_view text, size_t open, bool escapes) {
  if (!escapes) return text.find('"', open + 1);
  for (size_t i = open + 1; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == '"') return i;
  }
  return kNone;
}

size_t RecordSplitter::Split(std::string_view text, bool is_end, std::vector<Record>& records,
                             size_t max_records) {
  size_t next_quote = dialect.quotes ? text.find('"') : kNone;
  size_t start = 0;
  while (start < text.size() && records.size() < max_records) {
    const std::string_view rest = text.substr(start);
    size_t size = rest.find(newline);
    const bool has_quote = next_quote != kNone && next_quote - start < size;
    if (has_quote) size = FindQuotedEnd(rest, dialect, newline);
    if (size == kNone && !is_end) break;

    std::string_view record = rest.substr(0, size);
    start = std::min(text.size(), start + record.size() + 1);
    const uint64_t first_line = line++;
    if (has_quote) {
      line += std::ranges::count(record, newline);
      next_quote = text.find('"', start);
    }
    while (record.ends_with('\r')) record.remove_suffix(1);
    // Files that were joined may each have brought a byte-order mark.
    if (record.starts_with("\xef\xbb\xbf")) record.remove_prefix(3);
    if (!IsBlank(record, dialect.delimiter))
      records.push_back({record, first_line, line - first_line});
  }
  return start;
}

absl::StatusOr<RecordReader> RecordReader::Open(std::unique_ptr<Source> source,
                                                size_t chunk_bytes) {
  RecordReader reader(std::move(source), chunk_bytes);
  do {
    PS_RETURN_IF_ERROR(reader.Fill());
  } while (!reader.ended_ && reader.Peek({}, 1).empty() &&
           reader.pending_.find('\r') >= reader.pending_.size() - 1);
  // Old Macs, and spreadsheets that still imitate them, end lines with CR alone.
  if (reader.pending_.find('\n') == kNone && reader.pending_.find('\r') != kNone) {
    reader.splitter_.newline = '\r';
  }
  return reader;
}

bool RecordReader::IsEmpty() const { return ended_ && IsBlank(pending_, ""); }

std::vector<Record> RecordReader::Peek(const Dialect& dialect, size_t max_records) const {
  RecordSplitter splitter{.newline = splitter_.newline, .dialect = dialect};
  std::vector<Record> records;
  splitter.Split(pending_, ended_, records, max_records);
  return records;
}

absl::Status RecordReader::Fill() {
  if (pending_.size() > kMaxLineBytes) {
    return Invalid("line ", splitter_.line, " is longer than ", kMaxLineBytes >> 20, " MiB",
                   splitter_.dialect.quotes ? ", or opens a quote that is never closed" : "");
  }
  const size_t max_bytes = kMaxLineBytes + 1 - pending_.size();
  const absl::StatusOr<bool> ended =
      source_->AppendTo(pending_, std::min(max_bytes, std::max(chunk_bytes_, pending_.size())));
  if (IsInvalidText(ended.status())) return WithLine(ended.status());
  ended_ = ended.value_or(false);
  return ended.status();
}

// The text before the invalid byte is pending.
absl::Status RecordReader::WithLine(const absl::Status& invalid_text) const {
  // In the first chunk, the kind of line end is not known yet.
  const char newline =
      splitter_.line == 1 && pending_.find('\n') == kNone ? '\r' : splitter_.newline;
  return Invalid("line ", splitter_.line + std::ranges::count(pending_, newline), ": ",
                 invalid_text.message(), kEncodingAdvice);
}

absl::StatusOr<Chunk> RecordReader::Next() {
  while (true) {
    Chunk chunk{std::make_unique<std::string>(std::move(pending_))};
    pending_ = chunk.text->substr(splitter_.Split(*chunk.text, ended_, chunk.records));
    if (!chunk.records.empty() || ended_) return chunk;
    PS_RETURN_IF_ERROR(Fill());
  }
}

}  // namespace parashard
