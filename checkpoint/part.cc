#include "checkpoint/part.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/buffer.h"
#include "common/text.h"

namespace parashard {
namespace {

// A block ends with the entry that takes it past this.
constexpr size_t kBlockBytes = 2 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<PartWriter>> PartWriter::Create(FileSystem& files,
                                                               const std::string& folder,
                                                               uint32_t table_index,
                                                               size_t row_size, ShardRange shards) {
  proto::PartT part{.table_index = table_index,
                    .shard_begin = shards.begin,
                    .shard_end = shards.end,
                    .file = absl::StrFormat("table-%d.shards-%04d-%04d", table_index, shards.begin,
                                            shards.end - 1),
                    .size = kFileHeaderBytes};
  PS_ASSIGN_OR_RETURN(auto file, files.Create(folder + "/" + part.file));
  PS_RETURN_IF_ERROR(file->Append(FileHeader(kPartMagic, row_size)));
  return std::unique_ptr<PartWriter>(new PartWriter(std::move(file), std::move(part), row_size));
}

absl::Status PartWriter::Append(uint32_t shard, const Entry& entry) {
  if (shard != shard_ || block_.view().size() >= kBlockBytes) PS_RETURN_IF_ERROR(Flush());
  shard_ = shard;
  block_.Append(entry).generation = 0;
  ++(entry.kind == EntryKind::kDeletion ? part_.deletions : part_.entries);
  return absl::OkStatus();
}

absl::Status PartWriter::AppendAll(uint32_t shard, const EntryList& entries) {
  absl::Status status = Flush();
  shard_ = shard;
  part_.entries += entries.size();
  const char* start = entries.view().data();
  entries.ForEach([&](const Entry& entry) {
    const char* here = reinterpret_cast<const char*>(&entry);
    if (here < start + kBlockBytes || !status.ok()) return;
    status = WriteBlock({start, here});
    start = here;
  });
  return status.ok() ? WriteBlock({start, entries.view().end()}) : status;
}

absl::Status PartWriter::Flush() {
  PS_RETURN_IF_ERROR(WriteBlock(block_.view()));
  block_.Clear();
  return absl::OkStatus();
}

absl::Status PartWriter::WriteBlock(std::string_view bytes) {
  if (bytes.empty()) return absl::OkStatus();
  PS_RETURN_IF_ERROR(file_->Append(bytes));
  part_.blocks.emplace_back(part_.size, shard_, bytes.size(), Checksum(bytes));
  part_.size += bytes.size();
  return absl::OkStatus();
}

absl::StatusOr<proto::PartT> PartWriter::Finish() {
  PS_RETURN_IF_ERROR(Flush());
  PS_RETURN_IF_ERROR(file_->Sync());
  return std::move(part_);
}

class PartReader::BlockCursor final : public Cursor {
 public:
  BlockCursor(PartReader reader, std::span<const proto::Block> blocks)
      : reader_(std::move(reader)), blocks_(blocks) {}

  const Entry* Next() override {
    while (offset_ == block_.size()) {
      if (blocks_.empty() || !status_.ok()) return nullptr;
      status_ = ReadBlock(blocks_.front());
      blocks_ = blocks_.subspan(1);
    }
    const auto* entry = reinterpret_cast<const Entry*>(block_.data() + offset_);
    offset_ += entry->bytes(reader_.row_size_);
    return entry;
  }

  absl::Status status() const override { return status_; }

 private:
  absl::Status ReadBlock(const proto::Block& block) {
    const auto damaged = [&](std::string_view how) {
      return Damaged(reader_.path_, absl::StrCat("the block at byte ", block.offset(), " ", how));
    };
    const uint64_t size = reader_.part_->size;
    if (block.offset() > size || block.size() > size - block.offset()) {
      return damaged("runs past its end");
    }
    const Buffer bytes = Buffer::Allocate(block.size());
    PS_RETURN_IF_ERROR(reader_.file_->Read(block.offset(), bytes.As<char>()));
    if (Checksum(bytes.view()) != block.checksum()) return damaged("does not match its checksum");
    size_t offset = 0;
    while (offset + sizeof(Entry) <= bytes.size()) {
      const auto* entry = reinterpret_cast<const Entry*>(bytes.data() + offset);
      const bool has_flags =
          entry->dirty || entry->pulled || entry->references > 0 || entry->captured > 0;
      if (entry->kind == EntryKind::kFree || has_flags || ShardOf(entry->key()) != block.shard())
        break;
      offset += entry->bytes(reader_.row_size_);
    }
    if (offset != bytes.size()) return damaged("does not hold whole entries of its shard");
    block_ = bytes;
    offset_ = 0;
    return absl::OkStatus();
  }

  const PartReader reader_;
  std::span<const proto::Block> blocks_;  // Those yet to be read.
  Buffer block_;
  size_t offset_ = 0;
  absl::Status status_;
};

absl::StatusOr<PartReader> PartReader::Open(FileSystem& files, const std::string& folder,
                                            const proto::PartT& part, size_t row_size) {
  PartReader reader;
  reader.path_ = folder + "/" + part.file;
  reader.part_ = &part;
  reader.row_size_ = row_size;
  const std::string& path = reader.path_;
  if (part.shard_begin > part.shard_end || part.shard_end > kShardCount) {
    return Damaged(path, "the manifest gives it shards that do not exist");
  }
  PS_ASSIGN_OR_RETURN(reader.file_, files.Open(path));
  std::string header(std::min<uint64_t>(kFileHeaderBytes, reader.file_->size()), '\0');
  PS_RETURN_IF_ERROR(reader.file_->Read(0, header));
  PS_ASSIGN_OR_RETURN(const uint32_t stored_row_size, ReadFileHeader(header, kPartMagic, path));
  if (reader.file_->size() != part.size) {
    return Damaged(path, absl::StrCat("it has ", Counted(reader.file_->size(), "byte"),
                                      ", and the manifest says ", WithCommas(part.size)));
  }
  if (stored_row_size != row_size) return Damaged(path, "its rows are not of its table's size");
  return reader;
}

std::unique_ptr<Cursor> PartReader::Read(uint32_t shard) const {
  const auto blocks = std::ranges::equal_range(part_->blocks, shard, {}, &proto::Block::shard);
  return std::make_unique<BlockCursor>(*this, std::span(blocks.begin(), blocks.end()));
}

}  // namespace parashard
