#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/io/source.h"

namespace parashard {

// The text of one sample: a line, or several if a quoted cell spans them.
struct Record {
  std::string_view text;  // Without its line end.
  uint64_t line;          // Where it starts, from 1.
  uint64_t line_count = 1;
  uint16_t draw = 0;  // For a RandomSplit.
};

// What decides where the records of a file end.
struct Dialect {
  std::string delimiter;  // Empty unless it has cells.
  bool quotes = false;    // A double quote that starts a cell hides line ends until it closes.
  bool escapes = false;   // In such a cell, a backslash hides the character after it.
};

// The index of the quote that closes the one at `text[open]`, or npos. A doubled quote counts as
// closing and opening again.
size_t FindClosingQuote(std::string_view text, size_t open, bool escapes);

// Splits text into records, leaving out blank lines.
struct RecordSplitter {
  // Appends the complete records at the start of `text`, and says how many bytes they took.
  // At the end of the stream, the last needs no line end.
  size_t Split(std::string_view text, bool is_end, std::vector<Record>& records,
               size_t max_records = SIZE_MAX);

  char newline = '\n';
  Dialect dialect;
  uint64_t line = 1;
};

struct RecordBatch;

// In a Parquet or Arrow file, a record has no text, and its `line` is the number of a row of
// `batch`.
struct Chunk {
  std::unique_ptr<std::string> text;  // What the records point into.
  std::vector<Record> records;
  std::shared_ptr<const RecordBatch> batch;
};

// The advice for bytes that are not valid text in the assumed encoding.
inline constexpr char kEncodingAdvice[] =
    ". Set data.encoding to the file's encoding, such as \"windows-1252\" or \"UTF-16LE\". If the "
    "file is Parquet, set data.format. If it is not text, as Excel and xz are not, convert it "
    "with data.pipe_command.";

// Reads a stream as chunks of whole records. Not thread-safe.
class RecordReader {
 public:
  // Reads the first chunk.
  static absl::StatusOr<RecordReader> Open(std::unique_ptr<Source> source, size_t chunk_bytes);

  // Whether the stream holds only blank lines. Only before Next.
  bool IsEmpty() const;
  // The first records, as they would be in this dialect. Only before Next.
  std::vector<Record> Peek(const Dialect& dialect, size_t max_records) const;
  void SetDialect(Dialect dialect) { splitter_.dialect = std::move(dialect); }

  // The chunk has no records at the end of the stream. A line that an error truncates is dropped.
  absl::StatusOr<Chunk> Next();

 private:
  RecordReader(std::unique_ptr<Source> source, size_t chunk_bytes)
      : source_(std::move(source)), chunk_bytes_(chunk_bytes) {}

  absl::Status WithLine(const absl::Status& invalid_text) const;
  // Reads at least a chunk, and at least as much as is pending, so a long line is linear work.
  absl::Status Fill();

  std::unique_ptr<Source> source_;
  size_t chunk_bytes_;
  RecordSplitter splitter_;
  std::string pending_;
  bool ended_ = false;
};

}  // namespace parashard
