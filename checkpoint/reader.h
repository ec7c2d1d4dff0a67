#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/part.h"
#include "common/buffer.h"
#include "common/file_system.h"
#include "proto/checkpoint_generated.h"
#include "table/shards.h"
#include "table/spec.h"

namespace parashard {

// One whole version of a checkpoint. Errors name the file at fault.
class CheckpointReader {
 public:
  // Opens the newest version under `folder`, or the version that `folder` is.
  static absl::StatusOr<CheckpointReader> Open(FileSystem& files, const std::string& folder);

  const std::string& folder() const { return folder_; }
  const std::vector<TableSpec>& tables() const { return tables_; }

  absl::StatusOr<size_t> FindTable(std::string_view name) const;
  absl::StatusOr<Buffer> Attachment(std::string_view name) const;

  // Visits the rows of tables()[table] that lie in `shards`, however many servers wrote them.
  absl::Status ReadRows(size_t table, ShardRange shards, RowVisitor visit) const;

 private:
  CheckpointReader(FileSystem& files, std::string folder)
      : files_(&files), folder_(std::move(folder)) {}

  absl::Status ReadManifest();
  absl::Status CheckParts(const std::string& manifest_path) const;

  FileSystem* files_;
  std::string folder_;
  proto::ManifestT manifest_;
  std::vector<TableSpec> tables_;
};

}  // namespace parashard
