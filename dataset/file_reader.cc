#include "dataset/file_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/io/encoding.h"
#include "common/io/url.h"
#include "common/printable.h"
#include "common/text.h"
#include "dataset/columnar_reader.h"
#include "dataset/features/column_inference.h"
#include "dataset/format/columns.h"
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

class TextReader final : public FileReader {
 public:
  TextReader(FileShare share, const ReadOptions& options, RecordReader records,
             std::unique_ptr<Parser> parser)
      : FileReader(std::move(share), options),
        is_piped_(options.has_pipe()),
        records_(std::move(records)),
        parser_(std::move(parser)) {
    records_.SetDialect(parser_->layout().dialect);
  }

  absl::StatusOr<std::optional<Chunk>> Next() override {
    PS_ASSIGN_OR_RETURN(Chunk chunk, At(Printable(share_.file.path), records_.Next()));
    if (chunk.records.empty()) return std::nullopt;
    size_t kept = 0;
    for (Record& record : chunk.records) {
      if (record.line <= layout().header_line) continue;
      const uint64_t index = records_seen_++;
      if (IsInShare(index) && Draw(index, record)) chunk.records[kept++] = record;
    }
    chunk.records.resize(kept);
    return chunk;
  }

 private:
  const Parser::Layout& layout() const override { return parser_->layout(); }

  RecordParser ParserOf(const Chunk&) const override {
    return [this](const Record& record, Samples& samples) {
      return parser_->Parse(record.text, samples);
    };
  }

  std::string Locate(const Record& record) const override {
    return absl::StrCat(":", record.line, is_piped_ ? " (of the pipe command's output)" : "", ": ",
                        record.line_count > 1 ? absl::StrCat("in ", WithCommas(record.line_count),
                                                             " lines that a quote joins, ")
                                              : "");
  }

  const bool is_piped_;
  RecordReader records_;
  const std::unique_ptr<Parser> parser_;
  uint64_t records_seen_ = 0;
};

}  // namespace

uint16_t RandomSplit::DrawFor(uint32_t file_index, uint64_t record) {
  return Mix(Mix(~uint64_t{file_index}) ^ Mix(record)) >> 48;
}

bool ReadOptions::IsColumnar(std::string_view path) const {
  // A pipe command is there to turn a file into text.
  return format.container == Container::kColumnar ||
         (format.container == Container::kByEnding && !has_pipe() && HasColumnarEnding(path));
}

ReadOptions ReadOptions::Expecting(const Schema& schema) const {
  ReadOptions options = *this;
  options.expected = schema;
  FollowSchema(schema, options.format);
  options.format.sparse.emplace();
  options.format.sparse_source =
      "the model, whose training data has it (data.ignore leaves a column out)";
  for (const Slot& slot : schema.slots) options.format.sparse->push_back(slot.name);
  // A job may already ignore a column that its model has yet to drop.
  std::erase_if(options.format.ignore, [&](const std::string& name) {
    return !format.is_for_training() && schema.HasSlot(CanonicalName(name));
  });
  if (!options.lacks_slots()) return options;
  for (const auto& [name, width] : schema.DenseSlots())
    options.format.slots.push_back({name, true, width});
  for (const Slot& slot : schema.slots) options.format.slots.push_back({slot.name});
  return options;
}

absl::StatusOr<std::unique_ptr<Source>> OpenBytes(const std::string& path,
                                                  const ReadOptions& options,
                                                  const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(
      std::unique_ptr<Source> source,
      IsUrl(path) ? Download(options.download_command, options.command_folder, path, cancellation)
                  : OpenFile(path, cancellation));
  PS_ASSIGN_OR_RETURN(source, Decompress(std::move(source)));
  if (!options.has_pipe()) return source;
  return PipeThrough(options.pipe_command, options.command_folder, std::move(source), cancellation);
}

absl::StatusOr<RecordReader> OpenRecords(const std::string& path, const ReadOptions& options,
                                         const Cancellation& cancellation) {
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, OpenBytes(path, options, cancellation));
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
  if (options.IsColumnar(path)) {
    PS_ASSIGN_OR_RETURN(
        auto reader,
        At(Printable(path), OpenColumnarReader(std::move(share), options, cancellation)));
    if (reader != nullptr) PS_RETURN_IF_ERROR(reader->CheckIsExpected(options));
    return reader;
  }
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
  std::unique_ptr<FileReader> reader = std::make_unique<TextReader>(
      std::move(share), options, std::move(records), std::move(parser));
  PS_RETURN_IF_ERROR(reader->CheckIsExpected(options));
  return reader;
}

absl::Status FileReader::CheckIsExpected(const ReadOptions& options) const {
  const auto difference =
      options.expected ? schema().DifferenceFrom(*options.expected) : std::nullopt;
  if (!difference) return absl::OkStatus();
  return Invalid(Printable(share_.file.path), ": unlike the data that the model is trained on, it ",
                 *difference);
}

bool FileReader::Draw(uint64_t index, Record& record) const {
  record.draw = RandomSplit::DrawFor(share_.file_index, index);
  return split_.Takes(record.draw);
}

void FileReader::AddBadRow(const Record& record, const absl::Status& error,
                           ParsedChunk& parsed) const {
  constexpr size_t kBadRowsKept = 11;
  // A stray quote joins the following rows to its own, and each of them must count as skipped.
  const bool may_hold_rows =
      record.line_count > 1 && !Cells().Split(record.text, layout().dialect).ok();
  parsed.bad_row_count += may_hold_rows ? record.line_count : 1;
  if (parsed.bad_rows.size() == kBadRowsKept) parsed.bad_rows.pop_back();
  parsed.bad_rows.push_back(
      absl::StrCat(Printable(share_.file.path), Locate(record), error.message()));
}

ParsedChunk FileReader::Parse(const Chunk& chunk, uint64_t max_bad_rows) const {
  ParsedChunk parsed{.samples = {schema().dense.size(), schema().slots.size(), layout().tag_count},
                     .continuous_slots = layout().continuous_slots};
  const std::vector<Record>& records = chunk.records;
  // Most data has one id in each slot. A text has a byte or more for each value.
  const size_t most = chunk.text != nullptr ? chunk.text->size() : SIZE_MAX;
  const size_t likely_ids = std::min(records.size() * schema().slots.size(), most);
  parsed.samples.ids.reserve(likely_ids);
  parsed.samples.offsets.reserve(likely_ids + 1);
  parsed.samples.dense.reserve(std::min(records.size() * schema().dense.size(), most));
  parsed.samples.draws.reserve(records.size());
  const RecordParser parse = ParserOf(chunk);
  for (const Record& record : records) {
    const absl::Status status = parse(record, parsed.samples);
    if (status.ok()) {
      if (parsed.samples.draws.size() < parsed.samples.size())
        parsed.samples.draws.push_back(record.draw);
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
