#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "server/wal/partition_folder.h"
#include "table/index/shards.h"

namespace parashard {

// The subfolder of `parent` for the partition that has `shards`.
std::string PartitionPath(const std::string& parent, ShardRange shards);

// A server's folder, locked against other servers. Partitions' folders are built in a new set
// beside those that count, and then committed together. docs/internals/server-folder.md has the
// layout. Errors name the file at fault. Thread-safe.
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

  uint64_t lineage() const { return lineage_; }
  const std::string& path() const { return path_; }
  std::string spill_path() const { return path_ + "/spill"; }

  // Leaves out files that are removed meanwhile.
  Usage Measure() const;

  // The place for which the partitions were made, if the server has been given one.
  std::optional<proto::OpenSessionT> placement() const;
  // The id of the cluster whose replicas they are, or 0.
  uint64_t cluster() const;
  std::vector<uint32_t> partitions() const;
  absl::StatusOr<std::unique_ptr<PartitionFolder>> OpenPartition(uint32_t id) const;
  // In format 1, the folder itself has one log and one snapshot for all its shards. Gives null
  // unless it is such a folder.
  std::unique_ptr<PartitionFolder> OpenFormat1() const;

  // The number of a set that does not exist yet.
  uint64_t NewSet();
  absl::StatusOr<std::unique_ptr<PartitionFolder>> CreatePartition(uint64_t set,
                                                                   ShardRange shards) const;
  // For a set that will not be committed.
  absl::Status RemoveSet(uint64_t set) const { return files_.Remove(SetPath(set)); }

  // Each of these three changes the metadata in one durable step, and then removes the folders that
  // no longer count.

  // Makes the partitions `ids` those of `set`. With another placement, no others stay.
  absl::Status Commit(const proto::OpenSessionT& placement, uint64_t set,
                      std::span<const uint32_t> ids, uint64_t cluster);
  absl::Status RemovePartition(uint32_t id);
  // Counts a start as a member of a cluster, and gives the count.
  absl::StatusOr<uint64_t> CountRun();

  // Removes what a crash has left. No set may be in the making.
  absl::Status RemoveUnused() const;

  // The coordinator's stored state. Empty if there is none, or if a power cut damaged it.
  Buffer ReadJob() const;
  absl::Status WriteJob(const Buffer& job, bool sync) const;

 private:
  ServerFolder(FileSystem& files, std::string path) : files_(files), path_(std::move(path)) {}

  absl::Status ReadOrCreateMetadata(const std::vector<std::string>& names);
  // These two need the mutex.
  absl::Status ReplaceMetadata(proto::FolderMetadataT next);
  std::set<std::string> PathsInUse() const;
  std::string SetPath(uint64_t number) const;
  uint64_t LineageOf(uint64_t set, ShardRange shards) const;

  FileSystem& files_;
  const std::string path_;
  std::unique_ptr<FileLock> lock_;
  uint64_t lineage_ = 0;
  mutable std::mutex mutex_;
  proto::FolderMetadataT metadata_;
};

}  // namespace parashard
