#pragma once

// Room on disk for what does not fit in memory.

#include <string>
#include <vector>

#include "common/os/descriptor.h"

namespace parashard {

// TMPDIR, if it is set, and then the system's.
std::vector<std::string> TemporaryFolders();

// False for a folder that is missing, or whose files take memory, as those of tmpfs do.
bool IsOnDisk(const std::string& folder);

// A private file with no name, so its space is freed however the process ends.
struct TemporaryFile {
  // Creates it in the first of `folders` that is writable and on a disk.
  static absl::StatusOr<TemporaryFile> Create(const std::vector<std::string>& folders);

  Descriptor descriptor;
  std::string description;  // For errors: "a temporary file in /var/tmp".
};

}  // namespace parashard
