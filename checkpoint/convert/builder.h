#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/versions.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

// Builds a checkpoint version, with no cluster, from rows that come in any order. It uses an
// external bucket sort, and holds about a 256th of a table in memory. Not thread-safe.
class CheckpointBuilder {
 public:
  static absl::StatusOr<std::unique_ptr<CheckpointBuilder>> Begin(FileSystem& files,
                                                                  const std::string& folder);
  // Leaves nothing behind unless Commit succeeded.
  ~CheckpointBuilder();

  // Each table goes through these three in turn. EndTable gives its rows; it fails on a key that
  // came twice.
  absl::Status BeginTable(const TableSpec& spec);
  absl::Status Add(const Entry& row);
  absl::StatusOr<uint64_t> EndTable();

  // Gives the version's folder.
  absl::StatusOr<std::string> Commit(Day today);

 private:
  // The rows of some neighbouring shards.
  struct Bucket {
    std::unique_ptr<WritableFile> file;
    EntryList unwritten;
  };

  CheckpointBuilder(FileSystem& files, NewVersion version)
      : files_(files), version_(std::move(version)) {}

  std::string PathOfBucket(size_t bucket) const;

  FileSystem& files_;
  const NewVersion version_;
  proto::ManifestT manifest_;
  TableSpec spec_;
  std::vector<Bucket> buckets_;
};

}  // namespace parashard
