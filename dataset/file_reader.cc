#include "dataset/file_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/io/encoding.h"
#include "common/io/url.h"
#include "common/printable.h"
#include "common/random.h"
#include "common/text.h"
#include "dataset/features/column_inference.h"
#include "dataset/format/csv/cells.h"
#include "dataset/input/compression.h"
#include "dataset/input/pipe_command.h"
#include "dataset/make_parser.h"

namespace parashard {
namespace {

std::string EncodingOf(const FormatOptions& options) {
  if (!options.encoding.empty()) return options.encoding;
  return options.spelling.rule == SpellingRule::kVerbatim ? kRawBytes : "UTF-8";
}

}  // namespace

bool RandomSplit::Takes(uint32_t file_index, uint64_t record) const {
  const bool is_held_out =
      held_out_share > 0 &&
      Random(Mix(~uint64_t{file_index}) ^ Mix(record)).Uniform() < held_out_share;
  return is_held_out == takes_held_out;
}

ReadOptions ReadOptions::Expecting(const Schema& schema) const {
  ReadOptions options = *this;
  options.expected = schema;
  FollowSchema(schema, options.format);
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
  PS_ASSIGN_OR_RETURN(
      std::unique_ptr<Source> source,
      IsUrl(path) ? Download(options.download_command, options.command_folder, path, cancellation)
                  : OpenFile(path, cancellation));
  PS_ASSIGN_OR_RETURN(source, Decompress(std::move(source)));
  if (options.has_pipe()) {
    PS_ASSIGN_OR_RETURN(source, PipeThrough(options.pipe_command, options.command_folder,
                                            std::move(source), cancellation));
  }
  PS_ASSIGN_OR_RETURN(source, DecodeText(std::move(source), EncodingOf(options.format)));
  PS_ASSIGN_OR_RETURN(RecordReader records,
                      RecordReader::Open(std::move(source), options.chunk_bytes));
  // UTF-16 with no byte-order mark can be valid UTF-8, and would read as other ids.
  for (const Record& first : records.Peek({}, 1)) {
    if (absl::StrContains(first.text, '\0') && !absl::StrContains(options.format.delimiter, '\0'))
      return Invalid("line ", first.line, " has a zero byte", kEncodingAdvice);
  }
  return records;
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
      new FileReader(std::move(share), options, std::move(records), std::move(parser)));
}

FileReader::FileReader(FileShare share, const ReadOptions& options, RecordReader records,
                       std::unique_ptr<Parser> parser)
    : share_(std::move(share)),
      split_(options.split),
      is_piped_(options.has_pipe()),
      records_(std::move(records)),
      parser_(std::move(parser)) {}

absl::StatusOr<std::optional<Chunk>> FileReader::Next() {
  PS_ASSIGN_OR_RETURN(Chunk chunk, At(Printable(share_.file.path), records_.Next()));
  if (chunk.records.empty()) return std::nullopt;
  size_t kept = 0;
  for (const Record& record : chunk.records) {
    if (record.line <= parser_->layout().header_line) continue;
    const uint64_t index = records_seen_++;
    if (share_.RecordInFile(index / share_.stride) == index &&
        split_.Takes(share_.file_index, index))
      chunk.records[kept++] = record;
  }
  chunk.records.resize(kept);
  return chunk;
}

void FileReader::AddBadRow(const Record& record, const absl::Status& error,
                           ParsedChunk& parsed) const {
  constexpr size_t kBadRowsKept = 11;
  // A stray quote joins the following rows to its own, and each of them must count as skipped.
  const bool may_hold_rows =
      record.line_count > 1 && !Cells().Split(record.text, parser_->layout().dialect).ok();
  parsed.bad_row_count += may_hold_rows ? record.line_count : 1;
  if (parsed.bad_rows.size() == kBadRowsKept) parsed.bad_rows.pop_back();
  parsed.bad_rows.push_back(absl::StrCat(
      Printable(share_.file.path), ":", record.line,
      is_piped_ ? " (of the pipe command's output)" : "", ": ",
      record.line_count > 1
          ? absl::StrCat("in ", WithCommas(record.line_count), " lines that a quote joins, ")
          : "",
      error.message()));
}

ParsedChunk FileReader::Parse(const Chunk& chunk, uint64_t max_bad_rows) const {
  ParsedChunk parsed{.samples = parser_->NewSamples(),
                     .continuous_slots = parser_->layout().continuous_slots};
  const std::vector<Record>& records = chunk.records;
  // Most data has one id in each slot.
  const size_t likely_ids = std::min(records.size() * schema().slots.size(), chunk.text->size());
  parsed.samples.ids.reserve(likely_ids);
  parsed.samples.offsets.reserve(likely_ids + 1);
  parsed.samples.dense.reserve(
      std::min(records.size() * schema().dense.size(), chunk.text->size()));
  for (const Record& record : records) {
    const absl::Status status = parser_->Parse(record.text, parsed.samples);
    if (status.ok()) {
      parsed.multiline_rows += record.line_count > 1 ? 1 : 0;
      continue;
    }
    parsed.samples.DropUnfinished();
    AddBadRow(record, status, parsed);
    if (parsed.bad_row_count > max_bad_rows) break;
  }
  DecimalEvidence& decimals = parsed.samples.decimals;
  for (std::string* number : {&decimals.point.assumed_for, &decimals.comma.assumed_for}) {
    if (!number->empty()) number->insert(0, Printable(share_.file.path) + ": ");
  }
  parsed.samples.ShrinkToFit();
  return parsed;
}

}  // namespace parashard
