#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/buffer.h"
#include "common/io/file_system.h"

// One file of a partition's log: records at consecutive positions. See
// docs/internals/server-folder.md.
namespace parashard {

using LogRecord = std::vector<Buffer>;

// Stored in a log file's header, so that a misplaced file is detected.
struct LogFileId {
  // The position of a file that is created ahead of its use, while the one before still grows.
  static constexpr uint64_t kUnknown = UINT64_MAX;

  uint64_t lineage;
  uint64_t number;
  uint64_t position;  // Of its first record.
};

// Gives a file that is durable under `path`, with no records yet.
absl::StatusOr<std::unique_ptr<WritableFile>> CreateLogFile(FileSystem& files,
                                                            const std::string& path,
                                                            const LogFileId& id);

// What `record` takes in a file.
uint64_t StoredBytes(const LogRecord& record);

// `durable` is the first position that is not yet durable. After an error, nothing more may be
// appended.
absl::Status AppendRecord(WritableFile& file, uint64_t position, uint64_t durable,
                          const LogRecord& record);

struct LogExtent {
  uint64_t end_position;
  uint64_t bytes;
  bool has_bytes_of_records;  // Even of a torn one.
};

// Visits the records of a file, which must have `id`. Their frames are aligned to 8 bytes. The log
// ends at a torn record that was not yet durable. Any other damage is an error that names the file.
absl::StatusOr<LogExtent> ReadLogFile(FileSystem& files, const std::string& path,
                                      const LogFileId& id,
                                      absl::FunctionRef<absl::Status(LogRecord)> visit);

}  // namespace parashard
