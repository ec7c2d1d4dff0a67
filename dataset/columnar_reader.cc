#include "dataset/columnar_reader.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <numeric>
#include <utility>

#include "common/io/url.h"
#include "common/printable.h"
#include "common/text.h"
#include "dataset/format/columnar/hive.h"
#include "dataset/format/columnar/row_parser.h"

namespace parashard {
namespace {

// The footer comes last, so a file that allows no seeking is read whole.
absl::StatusOr<std::optional<Buffer>> ReadIfStream(const DataFile& file, const ReadOptions& options,
                                                   const Cancellation& cancellation) {
  std::error_code ignored;
  if (!IsUrl(file.path) && !options.has_pipe() && !std::filesystem::is_fifo(file.path, ignored))
    return std::nullopt;
  PS_ASSIGN_OR_RETURN(const auto source, OpenBytes(file.path, options, cancellation));
  const auto bytes = std::make_shared<std::string>();
  for (bool has_ended = false; !has_ended;) {
    PS_ASSIGN_OR_RETURN(has_ended, source->AppendTo(*bytes, options.chunk_bytes));
  }
  return Buffer(bytes, bytes->data(), bytes->size());
}

// A folder that the user has named, such as "split=train", is a column only if the job names that.
bool IsWanted(const HiveColumn& column, const DataFile& file, const FormatOptions& format) {
  if (column.height <= file.found_folders || format.sparse || !format.slots.empty()) return true;
  std::vector<std::string> named = {format.label, format.weight, format.ins_id};
  for (const auto* list : {&format.more_labels, &format.dense, &format.ignore})
    named.insert(named.end(), list->begin(), list->end());
  for (const auto& [name, settings] : format.column) named.push_back(name);
  return std::ranges::count(named, CanonicalName(column.name), CanonicalName) > 0;
}

// Gives each group to the share that has the fewest rows so far. Returns nothing if the shares
// would be uneven.
std::optional<std::vector<size_t>> DealGroups(const std::vector<uint64_t>& sizes,
                                              const FileShare& share) {
  std::vector<uint64_t> loads(share.stride);
  std::vector<size_t> own;
  for (size_t group = 0; group < sizes.size(); ++group) {
    const auto least = std::ranges::min_element(loads);
    *least += sizes[group];
    if (std::cmp_equal(least - loads.begin(), share.offset)) own.push_back(group);
  }
  const auto [least, most] = std::ranges::minmax(loads);
  return most - least <= most / 4 ? std::optional(own) : std::nullopt;
}

class ColumnarReader final : public FileReader {
 public:
  ColumnarReader(FileShare share, const ReadOptions& options, std::unique_ptr<ColumnarFile> file,
                 RowParser parser, std::vector<Column> constants)
      : FileReader(std::move(share), options),
        file_(std::move(file)),
        parser_(std::move(parser)),
        constants_(std::move(constants)) {}

  // Returns whether there are any rows.
  absl::StatusOr<bool> Start(const Schema* expected) {
    const std::vector<uint64_t>& sizes = file_->group_sizes();
    std::optional<std::vector<size_t>> groups = DealGroups(sizes, share_);
    has_whole_groups_ = groups.has_value();
    if (!groups) {
      groups.emplace(sizes.size());
      std::iota(groups->begin(), groups->end(), 0);
    }
    std::vector<uint64_t> starts(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), uint64_t{0});
    std::erase_if(*groups, [&](size_t group) { return sizes[group] == 0; });
    for (const size_t group : *groups) unread_.push_back({starts[group], sizes[group]});
    if (unread_.empty()) return false;

    selected_ = parser_.NeededColumns();
    std::erase_if(selected_, [&](size_t column) { return column >= file_->names().size(); });
    PS_RETURN_IF_ERROR(file_->Select(selected_, *groups));
    PS_ASSIGN_OR_RETURN(first_, ReadBatch());
    PS_RETURN_IF_ERROR(parser_.Observe(*first_, expected));
    return true;
  }

  absl::StatusOr<std::optional<Chunk>> Next() override {
    if (first_ == nullptr && unread_.empty()) return std::nullopt;
    Chunk chunk{.batch = std::exchange(first_, nullptr)};
    if (chunk.batch == nullptr) {
      PS_ASSIGN_OR_RETURN(chunk.batch, At(Printable(share_.file.path), ReadBatch()));
    }
    chunk.records.reserve(chunk.batch->rows);
    for (size_t row = 0; row < chunk.batch->rows; ++row) {
      const uint64_t index = chunk.batch->first_row + row;
      Record record{.line = index + 1};
      if ((has_whole_groups_ || IsInShare(index)) && Draw(index, record))
        chunk.records.push_back(record);
    }
    return chunk;
  }

 private:
  struct Rows {
    uint64_t first;
    uint64_t count;
  };

  // The batch has a column for each of the parser's names.
  absl::StatusOr<std::shared_ptr<const RecordBatch>> ReadBatch() {
    PS_ASSIGN_OR_RETURN(RecordBatch read, file_->Next());
    Rows& group = unread_.front();
    if (read.rows == 0 || read.rows > group.count)
      return absl::DataLossError(
          "it is damaged: a row group has not the rows that its footer lists");
    RecordBatch batch{read.rows, std::vector<Column>(file_->names().size()), group.first};
    for (size_t i = 0; i < selected_.size(); ++i)
      batch.columns[selected_[i]] = std::move(read.columns[i]);
    batch.columns.insert(batch.columns.end(), constants_.begin(), constants_.end());
    group = {group.first + read.rows, group.count - read.rows};
    if (group.count == 0) unread_.pop_front();
    return std::make_shared<RecordBatch>(std::move(batch));
  }

  const Parser::Layout& layout() const override { return parser_.layout(); }

  RecordParser ParserOf(const Chunk& chunk) const override {
    return [this, decoded = parser_.Decode(*chunk.batch)](const Record& record, Samples& samples) {
      return parser_.Parse(decoded, record.line - 1 - decoded.batch.first_row, samples);
    };
  }

  std::string Locate(const Record& record) const override {
    return absl::StrCat(", row ", record.line, ": ");
  }

  const std::unique_ptr<ColumnarFile> file_;
  RowParser parser_;
  const std::vector<Column> constants_;  // They follow the file's own columns.
  std::vector<size_t> selected_;
  bool has_whole_groups_ = true;
  std::deque<Rows> unread_;
  std::shared_ptr<const RecordBatch> first_;  // Until Next has returned it.
};

}  // namespace

absl::StatusOr<std::unique_ptr<FileReader>> OpenColumnarReader(FileShare share,
                                                               const ReadOptions& options,
                                                               const Cancellation& cancellation) {
  if (!options.open_columnar) {
    return Invalid(
        "the command could not foresee Parquet or Arrow data when it started. Set "
        "data.format = \"parquet\", in a job file that is a regular file");
  }
  PS_ASSIGN_OR_RETURN(const auto contents, ReadIfStream(share.file, options, cancellation));
  PS_ASSIGN_OR_RETURN(std::unique_ptr<ColumnarFile> file,
                      options.open_columnar(share.file.path, contents));
  std::vector<std::string> names;
  for (const std::string& name : file->names())
    names.push_back(name.starts_with("__index_level_") ? "" : CanonicalName(name));
  std::vector<Column> constants;
  for (const HiveColumn& column : HiveColumnsOf(share.file.path)) {
    const std::string name = CanonicalName(column.name);
    if (std::ranges::count(names, name) > 0 || !IsWanted(column, share.file, options.format))
      continue;
    names.push_back(name);
    constants.push_back(Column::Constant(column.value));
  }
  PS_ASSIGN_OR_RETURN(RowParser parser, RowParser::Make(options.format, std::move(names)));
  auto reader = std::make_unique<ColumnarReader>(std::move(share), options, std::move(file),
                                                 std::move(parser), std::move(constants));
  PS_ASSIGN_OR_RETURN(const bool has_rows,
                      reader->Start(options.expected ? &*options.expected : nullptr));
  return has_rows ? std::move(reader) : nullptr;
}

}  // namespace parashard
