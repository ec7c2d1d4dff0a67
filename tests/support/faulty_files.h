#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/io/file_system.h"
#include "common/os/descriptor.h"
#include "common/random.h"

namespace parashard {

// Real files, whose writes can fail, and which lose what was not synced when the power is cut.
class FaultyFiles final : public PosixFileSystem {
 public:
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenToAppend(const std::string& path) override;
  absl::StatusOr<bool> CreateFolder(const std::string& path) override;
  absl::Status Sync(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& path) override;

  // After `writes` more, the disk is full. An append that meets that is cut short. The disk holds
  // the paths that start with `disk`.
  void FillAfter(uint64_t writes, std::string disk = "");
  // Likewise, but nothing is removed either, as if the process had died there.
  void DieAfter(uint64_t writes, std::function<void()> on_death = nullptr);
  void Heal();
  bool has_failed();

  // Takes some of what is not yet synced: the ends of files, and the latest names in folders.
  void CutPower(Random& random);

 private:
  class File;
  struct Unsynced {
    Descriptor fd;
    uint64_t inode;
    uint64_t synced_size;
  };
  struct NewName {
    Descriptor folder;
    uint64_t folder_inode;
    std::string name;
    std::string old_name;                 // If it was renamed.
    std::optional<std::string> replaced;  // What the file that had its name held.
  };

  // These need the mutex.
  absl::Status CountWrite(std::string_view path);
  void NoteName(const std::string& path, const std::string& old_path = "");
  void NoteSynced(uint64_t inode);
  absl::StatusOr<std::unique_ptr<WritableFile>> Track(
      const std::string& path, absl::StatusOr<std::unique_ptr<WritableFile>> file);

  std::mutex mutex_;
  std::optional<uint64_t> writes_left_;
  std::string disk_;
  bool dies_ = false;
  bool has_failed_ = false;
  std::function<void()> on_death_;
  uint64_t tracked_ = 0;
  std::list<Unsynced> files_;
  std::list<NewName> names_;
};

}  // namespace parashard
