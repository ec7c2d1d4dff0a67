#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/io/file_system.h"
#include "common/io/s3/s3_client.h"

namespace parashard {

// Local files, and objects for the paths that begin with "s3://". It must outlive its files, and
// contacts no store until such a path is used.
//
// A store has no folders of its own: each exists, and is empty if no key begins with it. Objects
// cannot be renamed, linked or appended to. s3_files.h has the other differences.
class LocalOrS3FileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenToAppend(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) override;
  absl::StatusOr<bool> CreateFolder(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  absl::Status Sync(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override;
  absl::Status Link(const std::string& from, const std::string& to) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status ReplaceFile(const std::string& path, std::string_view bytes) override;
  absl::StatusOr<bool> PutIfAbsent(const std::string& path, std::string_view bytes) override;

 private:
  const S3Client& s3();

  PosixFileSystem local_;
  std::once_flag is_connected_;
  std::unique_ptr<S3Client> s3_;
};

}  // namespace parashard
