#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/os/descriptor.h"
#include "common/status.h"

namespace parashard {

// A private temporary folder for the spill of a server that has no folder of its own. It is
// removed when this is destroyed. A lock on it shows that its process is alive.
class TemporaryFolder {
 public:
  // Creates it in the first of `parents` that is writable and on a disk, not in memory.
  static absl::StatusOr<std::unique_ptr<TemporaryFolder>> Create(
      const std::vector<std::string>& parents);

  // Removes the folders in `parents` that killed processes of this user have left.
  static void RemoveAbandoned(const std::vector<std::string>& parents);

  ~TemporaryFolder();

  std::string spill_path() const { return path_ + "/spill"; }

 private:
  explicit TemporaryFolder(std::string path);

  const std::string path_;
  const Descriptor lock_;
};

}  // namespace parashard
