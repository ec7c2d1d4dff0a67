#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "dataset/format/options.h"
#include "dataset/format/parser.h"
#include "dataset/input/file_shares.h"
#include "dataset/input/records.h"

namespace parashard {

// A random split of the records in two. It goes by a record's place in its file, so it is the same
// in every run and on any number of trainers.
struct RandomSplit {
  bool Takes(uint32_t file_index, uint64_t record) const;

  double held_out_share = 0;
  bool takes_held_out = false;
};

struct ReadOptions {
  bool has_pipe() const { return !pipe_command.empty() && pipe_command != "cat"; }

  // Returns the options for reading more data for a model that has `schema`. Its slots become the
  // sparse columns, and a file with other features is an error.
  ReadOptions Expecting(const Schema& schema) const;

  // Whether SurveySlots must find the slots before the files can be parsed.
  bool lacks_slots() const {
    return TraitsOf(format.format).names_its_slots && format.slots.empty();
  }

  FormatOptions format;
  std::string pipe_command;
  std::string download_command;
  std::string command_folder = ".";
  std::optional<Schema> expected;
  RandomSplit split;
  size_t chunk_bytes = 1 << 20;
};

struct ParsedChunk {
  Samples samples;
  uint64_t bad_row_count = 0;
  // The first few bad rows and the last, as "FILE:LINE: what is wrong".
  std::vector<std::string> bad_rows;
  std::vector<size_t> continuous_slots;  // As in the layout of its file.
  uint64_t multiline_rows = 0;           // Samples with a line end in a quoted cell.
};

// Opens a file's text through the input pipeline: download, decompression, pipe command, decoding.
// Errors do not name the file.
absl::StatusOr<RecordReader> OpenRecords(const std::string& path, const ReadOptions& options,
                                         const Cancellation& cancellation);

// Reads one file's samples a chunk at a time. Errors name the file.
class FileReader {
 public:
  // Returns null if the file is empty.
  static absl::StatusOr<std::unique_ptr<FileReader>> Open(FileShare share,
                                                          const ReadOptions& options,
                                                          const Cancellation& cancellation);

  // As Open, for records that are already open.
  static absl::StatusOr<std::unique_ptr<FileReader>> Over(RecordReader records, FileShare share,
                                                          const ReadOptions& options);

  // The next records of the share, or nothing at the end. Not thread-safe.
  absl::StatusOr<std::optional<Chunk>> Next();

  // Stops once there are more than `max_bad_rows` bad rows. Thread-safe, also during Next.
  ParsedChunk Parse(const Chunk& chunk, uint64_t max_bad_rows) const;

  const Schema& schema() const { return parser_->layout().schema; }
  std::optional<char> proven_decimal() const { return parser_->layout().proven_decimal; }

 private:
  FileReader(FileShare share, const ReadOptions& options, RecordReader records,
             std::unique_ptr<Parser> parser);

  void AddBadRow(const Record& record, const absl::Status& error, ParsedChunk& parsed) const;

  const FileShare share_;
  const RandomSplit split_;
  const bool is_piped_;
  RecordReader records_;
  const std::unique_ptr<Parser> parser_;
  uint64_t records_seen_ = 0;
};

}  // namespace parashard
