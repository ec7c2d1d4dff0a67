#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/buffer.h"
#include "common/io/file_system.h"
#include "proto/checkpoint_generated.h"
#include "table/index/shards.h"
#include "table/rows/entry.h"
#include "table/spec.h"

namespace parashard {

// An error ends the reading.
using EntryVisitor = absl::FunctionRef<absl::Status(const Entry&)>;

// Reads one version of a checkpoint, by merging its chain of deltas over their base. Errors name
// the file at fault.
class CheckpointReader {
 public:
  // One version by itself, without those that it builds on.
  struct Version {
    // Reads and checks the manifest in `folder`.
    static absl::StatusOr<Version> Read(FileSystem& files, const std::string& folder);

    // For a delta: reads the version beside it that its manifest names.
    absl::StatusOr<Version> ReadParent(FileSystem& files) const;
    // Checks that `parent` is the very save that this delta builds on.
    absl::Status CheckParent(const Version& parent) const;
    // Checks that each table's parts cover all shards, in order.
    absl::Status CheckParts() const;
    // Checks, without reading them, that its files are there at their sizes.
    absl::Status CheckComplete(FileSystem& files) const;
    // Checks every byte of its files.
    absl::Status Verify(FileSystem& files) const;

    uint64_t CountRows(size_t table) const;
    // NotFound if there is none of that name.
    absl::StatusOr<Buffer> Attachment(std::string_view name) const;
    std::string manifest_path() const;

    std::string folder;
    proto::ManifestT manifest;
    std::vector<TableSpec> tables;
  };

  // Opens the newest published version under `folder`, or the version that `folder` is.
  static absl::StatusOr<CheckpointReader> Open(FileSystem& files, const std::string& folder);
  // The same, published or not.
  static absl::StatusOr<CheckpointReader> OpenLatest(FileSystem& files, const std::string& folder);

  const std::string& folder() const { return chain_[0].folder; }
  // An `age` of 1 is the parent, and so on up to depth().
  const proto::ManifestT& manifest(size_t age = 0) const { return chain_[age].manifest; }
  const std::vector<TableSpec>& tables() const { return chain_[0].tables; }
  // How many deltas lie between this version and a base, itself included.
  size_t depth() const { return chain_.size() - 1; }

  absl::StatusOr<size_t> FindTable(std::string_view name) const;
  uint64_t CountRows(size_t table) const { return chain_[0].CountRows(table); }
  absl::StatusOr<Buffer> Attachment(std::string_view name) const {
    return chain_[0].Attachment(name);
  }

  // Visits the rows and candidates of tables()[table] that lie in `shards`, however many servers
  // wrote them, by ascending shard and then key.
  absl::Status Read(size_t table, ShardRange shards, EntryVisitor visit) const;

  // Likewise for only the newest `count` versions of the chain, and with their deletions.
  absl::Status ReadChanges(size_t table, ShardRange shards, size_t count, EntryVisitor visit) const;
  // Whether those versions need their parent for this shard.
  bool BuildsOnParent(size_t table, uint32_t shard, size_t count) const;

  // Checks, without reading them, that all files of the chain are there at their sizes.
  absl::Status CheckComplete() const;

 private:
  explicit CheckpointReader(FileSystem& files) : files_(&files) {}

  FileSystem* files_;
  std::vector<Version> chain_;  // This version, its parent, and so on.
};

}  // namespace parashard
