#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "server/wal/partition_folder.h"
#include "table/index/shards.h"

namespace parashard {

// The subfolder of `parent` for the partition that has `shards`.
std::string PartitionPath(const std::string& parent, ShardRange shards);

// A server's folder, locked against other servers. Its partitions' folders form a set that is
// replaced as a whole, by building the next set beside it and then committing that.
// docs/internals/server-folder.md has the layout. Errors name the file at fault.
//
// The const methods are thread-safe, unless CommitPartitions runs.
class ServerFolder {
 public:
  // In bytes. The files that a snapshot shares with the spill count for the spill.
  struct Usage {
    uint64_t log = 0;
    uint64_t snapshots = 0;
    uint64_t spill = 0;
  };

  // Creates the folder if need be, and clears away the spill. A folder that has a log is refused
  // unless `keeps_log`.
  static absl::StatusOr<std::unique_ptr<ServerFolder>> Open(FileSystem& files,
                                                            const std::string& path,
                                                            bool keeps_log);

  uint64_t lineage() const { return metadata_.lineage; }
  const std::string& path() const { return path_; }
  std::string spill_path() const { return path_ + "/spill"; }

  // May run concurrently with any method, and leaves out files that are removed meanwhile.
  Usage Measure() const;

  // The place for which the partitions were made, or null if there are none.
  const proto::OpenSessionT* placement() const { return metadata_.placement.get(); }
  absl::StatusOr<std::unique_ptr<PartitionFolder>> OpenPartition(ShardRange shards) const;

  // In format 1, the folder itself has one log and one snapshot for all its shards. Gives null
  // unless it is such a folder.
  std::unique_ptr<PartitionFolder> OpenFormat1() const;

  // Creates an empty folder in the next set. RemoveUnused must have cleared that set.
  absl::StatusOr<std::unique_ptr<PartitionFolder>> CreatePartition(ShardRange shards) const;
  // Makes the next set the one that counts, in one durable step, and calls RemoveUnused.
  absl::Status CommitPartitions(const proto::OpenSessionT& placement);
  // Removes earlier and unfinished sets.
  absl::Status RemoveUnused() const;

  // The coordinator's stored state. Empty if there is none, or if a power cut damaged it. These two
  // may run concurrently with any method.
  Buffer ReadJob() const;
  absl::Status WriteJob(const Buffer& job, bool sync) const;

 private:
  ServerFolder(FileSystem& files, std::string path) : files_(files), path_(std::move(path)) {}

  absl::Status ReadOrCreateMetadata(const std::vector<std::string>& names);
  absl::Status WriteMetadata();
  std::string SetPath(uint64_t number) const;
  uint64_t LineageOf(uint64_t set, ShardRange shards) const;

  FileSystem& files_;
  const std::string path_;
  std::unique_ptr<FileLock> lock_;
  proto::FolderMetadataT metadata_;
};

}  // namespace parashard
