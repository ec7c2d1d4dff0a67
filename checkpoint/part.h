#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/io/file_system.h"
#include "proto/checkpoint_generated.h"
#include "table/index/shards.h"
#include "table/rows/cursor.h"

// Writes a part: one file of a checkpoint or of a server's snapshot, with one table's entries in a
// range of logical shards, in checksummed blocks. Not thread-safe.
namespace parashard {

class PartWriter {
 public:
  static absl::StatusOr<std::unique_ptr<PartWriter>> Create(FileSystem& files,
                                                            const std::string& folder,
                                                            uint32_t table_index, size_t row_size,
                                                            ShardRange shards);

  // Shards must come in order. For a checkpoint, which stores no generations.
  absl::Status Append(uint32_t shard, const Entry& entry);
  // For a snapshot, which does. There must be no deletions.
  absl::Status AppendAll(uint32_t shard, const EntryList& entries);

  // Syncs the file, and gives its description, without the table's totals.
  absl::StatusOr<proto::PartT> Finish();

 private:
  PartWriter(std::unique_ptr<WritableFile> file, proto::PartT part, size_t row_size)
      : file_(std::move(file)), part_(std::move(part)), block_(row_size) {}

  absl::Status WriteBlock(std::string_view bytes);
  absl::Status Flush();

  const std::unique_ptr<WritableFile> file_;
  proto::PartT part_;
  EntryList block_;
  uint32_t shard_ = 0;
};

// Reads a part. Errors name the file.
class PartReader {
 public:
  // `part` must outlive the reader.
  static absl::StatusOr<PartReader> Open(FileSystem& files, const std::string& folder,
                                         const proto::PartT& part, size_t row_size);

  // Gives the entries of a block only once its checksum has been verified. They come in the order
  // in which they were appended. The cursor may outlive the reader.
  std::unique_ptr<Cursor> Read(uint32_t shard) const;

  const proto::PartT& part() const { return *part_; }

 private:
  class BlockCursor;

  std::shared_ptr<ReadableFile> file_;
  std::string path_;
  const proto::PartT* part_ = nullptr;
  size_t row_size_ = 0;
};

}  // namespace parashard
