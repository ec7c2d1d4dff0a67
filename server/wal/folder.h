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

// A server's folder, held against other servers. Snapshot N is the state before log file N.
// docs/server-folder.md has the layout. Errors name the file at fault.
//
// The methods for snapshots and those for the job may each run beside the others.
class ServerFolder {
 public:
  struct Replayed {
    uint64_t position = 0;  // The next.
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

  uint64_t lineage() const { return card_.lineage; }
  const std::string& path() const { return path_; }
  std::string spill_path() const { return path_ + "/spill"; }
  std::string SnapshotPath(uint64_t number) const;
  std::string DraftPath(uint64_t number) const { return SnapshotPath(number) + ".partial"; }

  // May run beside all others, and leaves out what they remove meanwhile.
  Usage Measure() const;

  // The newest snapshot's manifest, if there is one.
  absl::StatusOr<std::optional<proto::SnapshotT>> ReadSnapshot() const;

  // Visits the records that follow `snapshot`, or all if it is null.
  absl::StatusOr<Replayed> ReadLog(const proto::SnapshotT* snapshot,
                                   absl::FunctionRef<absl::Status(LogRecord)> visit);

  // Begins the log file last_log() + 1.
  absl::StatusOr<std::unique_ptr<WritableFile>> NextLogFile(uint64_t position);
  uint64_t last_log() const { return card_.last_log; }

  // Syncs the log, and notes that it has all below `position`, so that a later loss shows.
  absl::Status SealLog(uint64_t position);

  // Makes the draft of `snapshot` whole, and removes all that it makes needless.
  absl::Status CommitSnapshot(proto::SnapshotT snapshot) const;

  // What the rendezvous store knows of its job. Empty if nothing, or if a power cut spoilt it.
  Buffer ReadJob() const;
  absl::Status WriteJob(const Buffer& job, bool sync) const;

 private:
  ServerFolder(FileSystem& files, std::string path) : files_(files), path_(std::move(path)) {}

  absl::Status ReadOrCreateCard(const std::vector<std::string>& names);
  absl::Status WriteCard();
  std::string LogPath(uint64_t number) const;

  FileSystem& files_;
  const std::string path_;
  std::unique_ptr<FileLock> lock_;
  proto::FolderCardT card_;
};

}  // namespace parashard
