#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"

namespace parashard {

class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual absl::Status AppendAll(std::span<const std::string_view> pieces) = 0;
  // AppendAll, and then WriteBehind.
  absl::Status Append(std::string_view bytes);
  // Leaves the place where Append writes as it is. A gap before `offset` reads as zeros.
  virtual absl::Status WriteAt(uint64_t offset, std::string_view bytes) = 0;

  // Makes what was written survive a power cut. May run beside Append.
  virtual absl::Status Sync() = 0;

  // Sends a long file to the disk as it grows, and drops what has arrived from the page cache. So
  // it does not crowd out the spill, and reuses pages, which is several times as fast as taking new
  // ones. It acts once in kWriteBehindBytes. May run beside AppendAll.
  virtual void WriteBehind() {}
  static constexpr uint64_t kWriteBehindBytes = 8 << 20;
};

// Thread-safe.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  // Fills all of `bytes`, or fails.
  virtual absl::Status Read(uint64_t offset, std::span<char> bytes) const = 0;
  virtual uint64_t size() const = 0;
};

// Held until it is destroyed. A local file's also ends with its process.
class FileLock {
 public:
  virtual ~FileLock() = default;
  // Replaces the bytes of the locked file, but never those of another that has taken its name.
  virtual absl::Status Rewrite(std::string_view bytes) = 0;
};

// Checkpoints, logs and the parts of snapshots go through this interface, so that tests can make
// them fail. The spill does not. Errors name their path; a missing one gives NotFound. Thread-safe.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Creates the file, or empties it.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) = 0;
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> OpenToAppend(const std::string& path) = 0;
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> Open(const std::string& path) = 0;

  // Also creates the parents. Returns whether this call was the one that made `path`.
  virtual absl::StatusOr<bool> CreateFolder(const std::string& path) = 0;
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;
  // Makes a file's contents, or a folder's entries, survive a power cut.
  virtual absl::Status Sync(const std::string& path) = 0;

  // Creates the file if need be. Gives Unavailable if anyone else holds its lock.
  virtual absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) = 0;

  // Gives a file a second name.
  virtual absl::Status Link(const std::string& from, const std::string& to) = 0;

  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  // Removes a file, or a folder with all that it holds.
  virtual absl::Status Remove(const std::string& path) = 0;

  absl::StatusOr<std::string> ReadFile(const std::string& path);
  // Creates, writes and syncs a file.
  absl::Status WriteFile(const std::string& path, std::string_view bytes);

  // Gives `path` new contents in one durable step. A local file gets them by way of `path`.partial.
  virtual absl::Status ReplaceFile(const std::string& path, std::string_view bytes);

  // Only for object storage: creates an object in one step, or returns false if it exists.
  virtual absl::StatusOr<bool> PutIfAbsent(const std::string& path, std::string_view bytes);
};

class PosixFileSystem : public FileSystem {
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
};

}  // namespace parashard
