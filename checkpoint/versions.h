#pragma once

// A checkpoint folder holds one subfolder for each version. A version is whole once its
// manifest is in place; any other is ignored.

#include <cstdint>
#include <optional>
#include <string>

#include "common/file_system.h"
#include "proto/checkpoint_generated.h"

namespace parashard {

inline constexpr char kManifestName[] = "manifest";

// The folder of the newest whole version under `folder`, or `folder` itself if it is one.
// Nothing if there is none, or no such folder.
absl::StatusOr<std::optional<std::string>> FindLatestVersion(FileSystem& files,
                                                             const std::string& folder);

struct NewVersion {
  uint64_t number;
  std::string folder;
};

// Makes the empty folder of the next version.
absl::StatusOr<NewVersion> BeginVersion(FileSystem& files, const std::string& folder);

// Makes the version whole, in one durable step. Its parts must have been synced.
absl::Status CommitVersion(FileSystem& files, const NewVersion& version, proto::ManifestT manifest);

}  // namespace parashard
