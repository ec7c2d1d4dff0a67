#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/io/file_system.h"

namespace parashard {

// Files in memory, so that no input can touch a real one. They have 4 MiB at most. For one thread.
class MemoryFiles final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenToAppend(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) override;
  absl::StatusOr<bool> CreateFolder(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  absl::Status Sync(const std::string&) override { return absl::OkStatus(); }
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override;
  absl::Status Link(const std::string& from, const std::string& to) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& path) override;

 private:
  using Bytes = std::shared_ptr<std::string>;

  absl::StatusOr<Bytes> Find(const std::string& path) const;

  // By normal path and a slash, so a folder is followed by all that it holds. A folder's are null.
  std::map<std::string, Bytes> entries_;
};

}  // namespace parashard
