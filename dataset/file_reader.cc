#include "dataset/file_reader.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/printable.h"
#include "dataset/format/csv.h"
#include "dataset/format/libsvm.h"
#include "dataset/format/multislot.h"
#include "dataset/format/named_slots.h"
#include "dataset/input/compression.h"
#include "dataset/input/encoding.h"
#include "dataset/input/pipe_command.h"

namespace parashard {
namespace {

absl::StatusOr<std::unique_ptr<Parser>> MakeParser(const FormatOptions& options,
                                                   const RecordReader& records) {
  switch (options.format) {
    case Format::kCsv:
      return MakeCsvParser(options, records);
    case Format::kCriteo:
      return MakeCriteoParser(options, records);
    case Format::kMultislot:
      return MakeMultislotParser(options, records);
    case Format::kSlot:
    case Format::kLibffm:
      return MakeNamedSlotParser(options);
    case Format::kLibsvm:
      break;
  }
  return MakeLibsvmParser(options);
}

}  // namespace

ReadOptions ReadOptions::Expecting(const Schema& schema) const {
  ReadOptions options = *this;
  options.expected = schema;
  options.format.sparse.emplace();
  options.format.sparse_source =
      "the model, whose training data has it (data.ignore leaves a column out)";
  for (const Slot& slot : schema.slots) options.format.sparse->push_back(slot.name);
  if (!options.lacks_slots()) return options;
  for (const auto& [name, width] : schema.DenseSlots())
    options.format.slots.push_back({name, true, width});
  for (const Slot& slot : schema.slots) options.format.slots.push_back({slot.name});
  return options;
}

absl::StatusOr<RecordReader> OpenRecords(const std::string& path, const ReadOptions& options,
                                         const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Source> source,
                      IsRemote(path) ? Download(options.download_command, options.command_folder,
                                                path, cancellation)
                                     : OpenFile(path, cancellation));
  PS_ASSIGN_OR_RETURN(source, Decompress(std::move(source)));
  if (options.has_pipe()) {
    PS_ASSIGN_OR_RETURN(source, PipeThrough(options.pipe_command, options.command_folder,
                                            std::move(source), cancellation));
  }
  PS_ASSIGN_OR_RETURN(source, DecodeText(std::move(source)));
  return RecordReader::Open(std::move(source), options.chunk_bytes);
}

absl::StatusOr<std::unique_ptr<FileReader>> FileReader::Open(FileShare share,
                                                             const ReadOptions& options,
                                                             const Cancellation& cancellation) {
  const std::string path = share.file.path;
  PS_ASSIGN_OR_RETURN(RecordReader records,
                      At(Printable(path), OpenRecords(path, options, cancellation)));
  return Over(std::move(records), std::move(share), options);
}

absl::StatusOr<std::unique_ptr<FileReader>> FileReader::Over(RecordReader records, FileShare share,
                                                             const ReadOptions& options) {
  const std::string path = share.file.path;
  if (records.IsEmpty()) return nullptr;
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Parser> parser,
                      At(Printable(path), MakeParser(options.format, records)));
  if (options.expected) {
    if (const auto difference = parser->layout().schema.DifferenceFrom(*options.expected)) {
      return Invalid(Printable(path), ": unlike the data that the model is trained on, it ",
                     *difference);
    }
  }
  records.SetDialect(parser->layout().dialect);
  return std::unique_ptr<FileReader>(
      new FileReader(std::move(share), options.has_pipe(), std::move(records), std::move(parser)));
}

FileReader::FileReader(FileShare share, bool is_piped, RecordReader records,
                       std::unique_ptr<Parser> parser)
    : share_(std::move(share)),
      is_piped_(is_piped),
      records_(std::move(records)),
      parser_(std::move(parser)) {}

absl::StatusOr<std::optional<Chunk>> FileReader::Next() {
  PS_ASSIGN_OR_RETURN(Chunk chunk, At(Printable(share_.file.path), records_.Next()));
  if (chunk.records.empty()) return std::nullopt;
  size_t kept = 0;
  for (const Record& record : chunk.records) {
    if (record.line <= parser_->layout().header_line) continue;
    const uint64_t index = records_seen_++;
    if (share_.RecordInFile(index / share_.stride) == index) chunk.records[kept++] = record;
  }
  chunk.records.resize(kept);
  return chunk;
}

std::vector<Record> FileReader::Untangle(const Record& record) const {
  RecordSplitter splitter{.newline = record.text.find('\n') == std::string_view::npos ? '\r' : '\n',
                          .dialect = {parser_->layout().dialect.delimiter},
                          .line = record.line};
  std::vector<Record> lines;
  splitter.Split(record.text, /*is_end=*/true, lines);
  const auto is_sample = [&](const Record& text) {
    Samples scratch(0, 0);
    return parser_->Parse(text.text, scratch).ok() && scratch.size() > 0;
  };
  const auto delimiters = [&](const Record& line) {
    return std::ranges::count(line.text, *splitter.dialect.delimiter);
  };
  // The end of a real cell may pass for a row, but hardly its start too.
  const bool reads_whole = is_sample(record);
  const auto is_row = [&](const Record& line) {
    return (!reads_whole || delimiters(lines[0]) == delimiters(line)) && is_sample(line);
  };
  return lines.size() > 1 && std::any_of(lines.begin() + 1, lines.end(), is_row)
             ? lines
             : std::vector{record};
}

ParsedChunk FileReader::Parse(const Chunk& chunk, uint64_t max_bad_rows) const {
  constexpr size_t kBadRowsKept = 11;
  ParsedChunk parsed{.samples = parser_->NewSamples(),
                     .slots_of_amounts = parser_->layout().slots_of_amounts};
  std::vector<Record> records;
  for (const Record& record : chunk.records) {
    if (record.spans_lines) {
      std::ranges::copy(Untangle(record), std::back_inserter(records));
    } else {
      records.push_back(record);
    }
  }
  // Most data has one id in each slot.
  const size_t likely_ids = std::min(records.size() * schema().slots.size(), chunk.text->size());
  parsed.samples.ids.reserve(likely_ids);
  parsed.samples.offsets.reserve(likely_ids + 1);
  parsed.samples.dense.reserve(
      std::min(records.size() * schema().dense.size(), chunk.text->size()));
  for (const Record& record : records) {
    const absl::Status status = parser_->Parse(record.text, parsed.samples);
    if (status.ok()) continue;
    parsed.samples.DropUnfinished();
    if (parsed.bad_rows.size() == kBadRowsKept) parsed.bad_rows.pop_back();
    parsed.bad_rows.push_back(absl::StrCat(Printable(share_.file.path), ":", record.line,
                                           is_piped_ ? " (of the pipe command's output)" : "", ": ",
                                           status.message()));
    if (++parsed.bad_row_count > max_bad_rows) break;
  }
  parsed.samples.ShrinkToFit();
  return parsed;
}

}  // namespace parashard
