#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/drafts.h"
#include "common/io/file_system.h"
#include "proto/checkpoint_generated.h"

// A checkpoint folder holds one subfolder for each version. A version is written as a draft, and
// is committed in one step: see drafts.h.
namespace parashard {

// "version-000012".
std::string VersionName(uint64_t number);

// The numbers of the version names among `names`, ascending.
std::vector<uint64_t> VersionNumbersAmong(const std::vector<std::string>& names);

// The folders of the versions under `folder`, oldest first; or `folder` itself if it is one.
// Empty if there is no such folder.
absl::StatusOr<std::vector<std::string>> ListVersions(FileSystem& files, const std::string& folder);

// The newest version of ListVersions, if there is one.
absl::StatusOr<std::optional<std::string>> FindLatestVersion(FileSystem& files,
                                                             const std::string& folder);

// The newest published version; or `folder` itself if it is a version.
absl::StatusOr<std::optional<std::string>> FindPublishedVersion(FileSystem& files,
                                                                const std::string& folder);

// The manifest in a version's folder, which must not bear the name of another version.
absl::StatusOr<proto::ManifestT> ReadManifest(FileSystem& files, const std::string& version);

// Whether an error of reading says nothing of the file, as the store or a permission was at fault.
inline bool IsAccessError(const absl::Status& status) {
  return absl::IsUnknown(status) || absl::IsPermissionDenied(status);
}

struct NewVersion {
  uint64_t number;
  std::string folder;  // What it will be called.
  std::string draft;   // Where it is written.
};

// Makes the empty draft of the next version.
absl::StatusOr<NewVersion> BeginVersion(FileSystem& files, const std::string& folder);

// Commits the version in one atomic, durable step. Its parts must have been synced.
absl::Status CommitVersion(FileSystem& files, const NewVersion& version, proto::ManifestT manifest);

// Removes what was written of the version, unless it was committed.
void DiscardDraft(FileSystem& files, const NewVersion& version);

// Gives up the saves that never finished, so that none can be committed. On a file system, their
// numbers are then used again.
absl::Status AbandonDrafts(FileSystem& files, const std::string& folder);

// How many versions there are from the `bases`-th newest base on. Bases for which `counts` returns
// false are skipped.
absl::StatusOr<size_t> CountSinceBase(FileSystem& files, const std::string& folder, size_t bases,
                                      bool (*counts)(const proto::ManifestT&) = nullptr);

// Removes older drafts, and all versions but the newest `keep`, the newest published one, the one
// with the number `pinned`, those of another program, and those that these build on. If it is
// interrupted, every version that is left still has its parents.
absl::Status PruneVersions(FileSystem& files, const std::string& folder, size_t keep,
                           uint64_t pinned = 0);

}  // namespace parashard
