#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/concurrency/cancellation.h"
#include "dataset/format/columnar/record_batch.h"
#include "dataset/format/options.h"
#include "dataset/format/parser.h"
#include "dataset/input/file_shares.h"
#include "dataset/input/records.h"

namespace parashard {

// A random split of the records in two. It goes by a record's place in its file, so it is the same
// in every run and on any number of trainers.
struct RandomSplit {
  static uint16_t DrawFor(uint32_t file_index, uint64_t record);
  bool Takes(uint16_t draw) const { return (draw + 1 <= held_out_share * 65536) == takes_held_out; }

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

  // Whether the file is read as Parquet or Arrow.
  bool IsColumnar(std::string_view path) const;

  FormatOptions format;
  OpenColumnar open_columnar;  // Null unless Python hosts this process.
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

// Opens a file's bytes through the input pipeline: download, decompression and pipe command. Errors
// do not name the file.
absl::StatusOr<std::unique_ptr<Source>> OpenBytes(const std::string& path,
                                                  const ReadOptions& options,
                                                  const Cancellation& cancellation);

// Opens a file's text likewise.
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

  virtual ~FileReader() = default;

  // The next records of the share, or nothing at the end. Not thread-safe.
  virtual absl::StatusOr<std::optional<Chunk>> Next() = 0;

  // Stops once there are more than `max_bad_rows` bad rows. Thread-safe, also during Next.
  ParsedChunk Parse(const Chunk& chunk, uint64_t max_bad_rows) const;

  const Schema& schema() const { return layout().schema; }
  std::optional<char> proven_decimal() const { return layout().proven_decimal; }

 protected:
  FileReader(FileShare share, const ReadOptions& options)
      : share_(std::move(share)), split_(options.split) {}

  virtual const Parser::Layout& layout() const = 0;
  using RecordParser = std::function<absl::Status(const Record& record, Samples& samples)>;
  virtual RecordParser ParserOf(const Chunk& chunk) const = 0;
  // What follows the file's name in an error about `record`, as in ":12: ".
  virtual std::string Locate(const Record& record) const = 0;

  // Whether the file's record `index` is among this share's when the records are interleaved.
  bool IsInShare(uint64_t index) const {
    return share_.RecordInFile(index / share_.stride) == index;
  }
  // Sets the draw of the file's record `index`, and returns whether the split takes it.
  bool Draw(uint64_t index, Record& record) const;
  absl::Status CheckIsExpected(const ReadOptions& options) const;

  const FileShare share_;

 private:
  void AddBadRow(const Record& record, const absl::Status& error, ParsedChunk& parsed) const;

  const RandomSplit split_;
};

}  // namespace parashard
