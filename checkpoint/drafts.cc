#include "checkpoint/drafts.h"

#include "common/io/url.h"

namespace parashard {
namespace {

std::string ManifestIn(const std::string& folder) {
  return absl::StrCat(folder, "/", kManifestName);
}

class RenamedDrafts final : public Drafts {
 public:
  explicit RenamedDrafts(FileSystem& files) : files_(files) {}

  absl::StatusOr<bool> Claim(const std::string& version) override {
    return files_.CreateFolder(FolderOf(version));
  }

  std::string FolderOf(const std::string& version) const override { return version + kDraftSuffix; }

  absl::Status Commit(const std::string& version, std::string_view manifest) override {
    const std::string draft = FolderOf(version);
    PS_RETURN_IF_ERROR(files_.WriteFile(ManifestIn(draft), manifest));
    // The files' names must be durable before the version's is.
    PS_RETURN_IF_ERROR(files_.Sync(draft));
    PS_RETURN_IF_ERROR(files_.Rename(draft, version));
    PS_RETURN_IF_ERROR(files_.Sync(version + "/.."));
    // The checkpoint folder may itself be new, but we may have no right to read its parent.
    files_.Sync(version + "/../..").IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Discard(const std::string& version) override {
    return files_.Remove(FolderOf(version));
  }

  absl::Status Abandon(const std::string& version) override { return RemoveDraft(files_, version); }

  absl::Status Retract(const std::string& version) override {
    PS_RETURN_IF_ERROR(files_.Rename(version, FolderOf(version)));
    return files_.Sync(FolderOf(version) + "/..");
  }

 private:
  FileSystem& files_;
};

// Parts are written under their final names, and a version is finished once it has a manifest. A
// marker object beside it claims its number, and tells the stage of its draft.
//
// The marker of a failed save stays until a later version is committed. Its number is thus never
// used again, and a server that is still uploading for that save overwrites no one's part.
class MarkedDrafts final : public Drafts {
 public:
  explicit MarkedDrafts(FileSystem& files) : files_(files) {}

  absl::StatusOr<bool> Claim(const std::string& version) override {
    PS_ASSIGN_OR_RETURN(const bool is_new, files_.PutIfAbsent(MarkerOf(version), kWriting));
    if (!is_new) return false;
    // Another writer may have committed the version, and removed its marker.
    PS_ASSIGN_OR_RETURN(const bool is_finished, HasManifest(files_, version));
    return !is_finished;
  }

  std::string FolderOf(const std::string& version) const override { return version; }

  absl::Status Commit(const std::string& version, std::string_view manifest) override {
    PS_ASSIGN_OR_RETURN(const std::string stage, files_.ReadFile(MarkerOf(version)));
    if (stage != kWriting) return Refused("another job has taken over, and abandoned ", version);
    // A put that seems to fail may still arrive, so from here on Discard leaves the parts.
    PS_RETURN_IF_ERROR(files_.ReplaceFile(MarkerOf(version), "committing"));
    PS_ASSIGN_OR_RETURN(const bool is_new, files_.PutIfAbsent(ManifestIn(version), manifest));
    if (!is_new) return Refused("another writer has committed ", version);
    files_.Remove(MarkerOf(version)).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Discard(const std::string& version) override {
    PS_ASSIGN_OR_RETURN(const std::string stage, files_.ReadFile(MarkerOf(version)));
    PS_ASSIGN_OR_RETURN(const bool is_finished, HasManifest(files_, version));
    return stage == kWriting && !is_finished ? files_.Remove(version) : absl::OkStatus();
  }

  // The parts stay, as the writer may be past its last look at the marker.
  absl::Status Abandon(const std::string& version) override {
    return files_.ReplaceFile(MarkerOf(version), "abandoned");
  }

  absl::Status Retract(const std::string& version) override {
    PS_RETURN_IF_ERROR(files_.ReplaceFile(MarkerOf(version), "removing"));
    return files_.Remove(ManifestIn(version));
  }

 private:
  static constexpr std::string_view kWriting = "writing";

  static std::string MarkerOf(const std::string& version) { return version + kDraftSuffix; }

  FileSystem& files_;
};

}  // namespace

std::unique_ptr<Drafts> Drafts::For(FileSystem& files, const std::string& folder) {
  if (IsUrl(folder)) return std::make_unique<MarkedDrafts>(files);
  return std::make_unique<RenamedDrafts>(files);
}

absl::StatusOr<bool> HasManifest(FileSystem& files, const std::string& version) {
  const absl::Status opened = files.Open(ManifestIn(version)).status();
  if (!absl::IsNotFound(opened)) PS_RETURN_IF_ERROR(opened);
  return opened.ok();
}

// This serves both kinds, also in a folder that was copied from a store to a disk or back.
absl::Status RemoveDraft(FileSystem& files, const std::string& version) {
  PS_ASSIGN_OR_RETURN(const bool is_finished, HasManifest(files, version));
  if (!is_finished) PS_RETURN_IF_ERROR(files.Remove(version));
  return files.Remove(version + kDraftSuffix);
}

}  // namespace parashard
