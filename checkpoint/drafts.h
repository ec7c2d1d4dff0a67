#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/io/file_system.h"

namespace parashard {

inline constexpr char kManifestName[] = "manifest";
// Follows a version's name while that version is being written or removed.
inline constexpr char kDraftSuffix[] = ".partial";

// Makes a version of a checkpoint appear and disappear in one step. On a file system, that step is
// the rename of a draft folder. In object storage, it is the conditional put or the deletion of the
// manifest. docs/internals/checkpoint-format.md describes both.
//
// Each method takes the folder that the finished version has.
class Drafts {
 public:
  // `files` must outlive the result.
  static std::unique_ptr<Drafts> For(FileSystem& files, const std::string& folder);
  virtual ~Drafts() = default;

  // Begins the version's draft. Returns false if another writer has taken its number.
  virtual absl::StatusOr<bool> Claim(const std::string& version) = 0;
  // Where the draft's parts go.
  virtual std::string FolderOf(const std::string& version) const = 0;
  // Durable once it returns. The parts must have been synced.
  virtual absl::Status Commit(const std::string& version, std::string_view manifest) = 0;
  // Removes the draft's files, unless it may have been committed.
  virtual absl::Status Discard(const std::string& version) = 0;
  // For another writer's draft: makes its Commit fail.
  virtual absl::Status Abandon(const std::string& version) = 0;
  // Turns a finished version back into a draft.
  virtual absl::Status Retract(const std::string& version) = 0;
};

absl::StatusOr<bool> HasManifest(FileSystem& files, const std::string& version);

// Removes all trace of a version's draft, which no one may be writing.
absl::Status RemoveDraft(FileSystem& files, const std::string& version);

}  // namespace parashard
