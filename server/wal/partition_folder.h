#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/io/file_system.h"
#include "proto/server_folder_generated.h"
#include "server/wal/log_file.h"

namespace parashard {

inline constexpr char kLogPrefix[] = "log-";
inline constexpr char kSnapshotPrefix[] = "snapshot-";

absl::StatusOr<proto::FolderMetadataT> ReadFolderMetadata(FileSystem& files,
                                                          const std::string& path);
absl::Status WriteFolderMetadata(FileSystem& files, const std::string& path,
                                 const proto::FolderMetadataT& metadata);

// A partition's folder of log files and snapshots. Snapshot N is the state before log file N.
// docs/internals/server-folder.md has the layout. Errors name the file at fault.
//
// The methods for snapshots may run concurrently with the others.
class PartitionFolder {
 public:
  struct Replayed {
    uint64_t position = 0;  // The position after the last record.
    uint64_t bytes = 0;
    uint64_t files = 0;
  };

  // For a folder whose metadata the caller has read, or for a new one, which NextLogFile completes.
  PartitionFolder(FileSystem& files, std::string path, proto::FolderMetadataT metadata)
      : files_(files), path_(std::move(path)), metadata_(std::move(metadata)) {}

  // For a folder that exists. Its files must bear `lineage`.
  static absl::StatusOr<std::unique_ptr<PartitionFolder>> Open(FileSystem& files,
                                                               const std::string& path,
                                                               uint64_t lineage);

  const std::string& path() const { return path_; }
  std::string SnapshotPath(uint64_t number) const;
  std::string DraftPath(uint64_t number) const { return SnapshotPath(number) + ".partial"; }

  // The newest snapshot's manifest, if there is one.
  absl::StatusOr<std::optional<proto::SnapshotT>> ReadSnapshot() const;

  // Visits the records that follow `snapshot`, or all if it is null. Also clears away drafts.
  absl::StatusOr<Replayed> ReadLog(const proto::SnapshotT* snapshot,
                                   absl::FunctionRef<absl::Status(LogRecord)> visit);

  // Begins the log file last_log() + 1. `position` may be LogFileId::kUnknown.
  absl::StatusOr<std::unique_ptr<WritableFile>> NextLogFile(uint64_t position);
  uint64_t last_log() const { return metadata_.last_log; }

  // Syncs the log and records its end, `position`, so that a later loss of its tail is detected.
  absl::Status SealLog(uint64_t position);

  // Commits the draft of `snapshot` by renaming it, and removes older snapshots and log files.
  absl::Status CommitSnapshot(proto::SnapshotT snapshot) const;

 private:
  uint64_t lineage() const { return metadata_.lineage; }
  absl::Status WriteMetadata();
  std::string LogPath(uint64_t number) const;

  FileSystem& files_;
  const std::string path_;
  proto::FolderMetadataT metadata_;
};

}  // namespace parashard
