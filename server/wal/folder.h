#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/buffer.h"
#include "common/io/file_system.h"
#include "proto/server_folder_generated.h"
#include "server/wal/log_file.h"

namespace parashard {

// A server's folder of log files and snapshots, locked against other servers. Snapshot N is the
// state before log file N. docs/internals/server-folder.md has the layout. Errors name the file at
// fault.
//
// The methods for snapshots, and those for the job, may each run concurrently with the others.
class ServerFolder {
 public:
  struct Replayed {
    uint64_t position = 0;  // The position after the last record.
    uint64_t bytes = 0;
    uint64_t files = 0;
  };

  // In bytes. The files that a snapshot shares with the spill count for the spill.
  struct Usage {
    uint64_t log = 0;
    uint64_t snapshots = 0;
    uint64_t spill = 0;
  };

  // Creates the folder if need be, and clears away the spill and any drafts. A folder that has a
  // log is refused unless `keeps_log`.
  static absl::StatusOr<std::unique_ptr<ServerFolder>> Open(FileSystem& files,
                                                            const std::string& path,
                                                            bool keeps_log);

  uint64_t lineage() const { return metadata_.lineage; }
  const std::string& path() const { return path_; }
  std::string spill_path() const { return path_ + "/spill"; }
  std::string SnapshotPath(uint64_t number) const;
  std::string DraftPath(uint64_t number) const { return SnapshotPath(number) + ".partial"; }

  // May run concurrently with any method, and leaves out files that are removed meanwhile.
  Usage Measure() const;

  // The newest snapshot's manifest, if there is one.
  absl::StatusOr<std::optional<proto::SnapshotT>> ReadSnapshot() const;

  // Visits the records that follow `snapshot`, or all if it is null.
  absl::StatusOr<Replayed> ReadLog(const proto::SnapshotT* snapshot,
                                   absl::FunctionRef<absl::Status(LogRecord)> visit);

  // Begins the log file last_log() + 1.
  absl::StatusOr<std::unique_ptr<WritableFile>> NextLogFile(uint64_t position);
  uint64_t last_log() const { return metadata_.last_log; }

  // Syncs the log and records its end, `position`, so that a later loss of its tail is detected.
  absl::Status SealLog(uint64_t position);

  // Commits the draft of `snapshot` by renaming it, and removes older snapshots and log files.
  absl::Status CommitSnapshot(proto::SnapshotT snapshot) const;

  // The coordinator's stored state. Empty if there is none, or if a power cut damaged it.
  Buffer ReadJob() const;
  absl::Status WriteJob(const Buffer& job, bool sync) const;

 private:
  ServerFolder(FileSystem& files, std::string path) : files_(files), path_(std::move(path)) {}

  absl::Status ReadOrCreateMetadata(const std::vector<std::string>& names);
  absl::Status WriteMetadata();
  std::string LogPath(uint64_t number) const;

  FileSystem& files_;
  const std::string path_;
  std::unique_ptr<FileLock> lock_;
  proto::FolderMetadataT metadata_;
};

}  // namespace parashard
