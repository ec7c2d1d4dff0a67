#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/buffer.h"
#include "common/os/temporary_files.h"

namespace parashard {

// Holds immutable blocks of bytes, on the heap or in memory-mapped temporary files. A file holds
// some neighbouring blocks, and lasts until the last of them is gone. Blocks may outlive the store.
// Not thread-safe.
class BlockStore {
 public:
  // Leaves blocks on the heap.
  BlockStore() = default;
  // `folders` are as for TemporaryFile.
  static BlockStore OnDisk(std::vector<std::string> folders);

  bool is_on_disk() const { return folders_.has_value(); }

  // Returns a block with the same bytes, whose number must be a multiple of 4.
  absl::StatusOr<Buffer> Keep(Buffer block);

  // Takes the pages of a block on disk out of this process's resident memory. It stays readable.
  static void UnmapPages(const Buffer& block);

 private:
  absl::Status BeginFile(size_t bytes);

  std::optional<std::vector<std::string>> folders_;
  TemporaryFile file_;
  Buffer unused_;  // The part of the file's mapping that lies beyond its end.
};

}  // namespace parashard
