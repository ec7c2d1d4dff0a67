#include "checkpoint/versions.h"

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/concurrency/thread_pool.h"
#include "common/flat.h"
#include "common/io/url.h"
#include "table/index/shards.h"

namespace parashard {
namespace {

constexpr char kPrefix[] = "version-";

std::string PathOf(const std::string& folder, uint64_t number) {
  return std::filesystem::path(folder) / VersionName(number);
}

enum class Wanted { kAll, kNewest };

// The numbers of the finished versions among `names`, which are those in `folder`, ascending.
absl::StatusOr<std::vector<uint64_t>> FinishedAmong(FileSystem& files, const std::string& folder,
                                                    const std::vector<std::string>& names,
                                                    Wanted wanted = Wanted::kAll) {
  const std::vector<uint64_t> numbers = NumbersAmong(names, kPrefix);
  const std::vector<uint64_t> drafts = NumbersAmong(names, kPrefix, kDraftSuffix);
  std::vector<uint64_t> finished(numbers.size());  // With 0 for the others.
  const auto check = [&](size_t i) -> absl::Status {
    // A folder on a disk may have been copied from a store, with its drafts.
    const bool may_be_draft = IsUrl(folder) || std::ranges::binary_search(drafts, numbers[i]);
    PS_ASSIGN_OR_RETURN(const bool is_finished,
                        may_be_draft ? HasManifest(files, PathOf(folder, numbers[i])) : true);
    if (is_finished) finished[i] = numbers[i];
    return absl::OkStatus();
  };
  if (wanted == Wanted::kAll) {
    PS_RETURN_IF_ERROR(
        ForEachInParallel(numbers.size(), IsUrl(folder) ? kParallelObjectRequests : 1, check));
  } else {
    for (size_t i = numbers.size(); i-- > 0;) {
      PS_RETURN_IF_ERROR(check(i));
      if (finished[i] != 0) break;
    }
  }
  std::erase(finished, 0);
  return finished;
}

absl::StatusOr<std::vector<std::string>> List(FileSystem& files, const std::string& folder,
                                              Wanted wanted) {
  const absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  PS_RETURN_IF_ERROR(names.status());
  const auto is_of_version = [](const std::string& name) {
    return name == kManifestName || name.starts_with("table-0.shards-");
  };
  if (std::ranges::any_of(*names, is_of_version)) return std::vector{folder};
  PS_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers,
                      FinishedAmong(files, folder, *names, wanted));
  std::vector<std::string> versions;
  versions.reserve(numbers.size());
  for (const uint64_t number : numbers) versions.push_back(PathOf(folder, number));
  return versions;
}

// A job's versions have other attachments than those of a script, which may have none.
bool IsOfSameProgram(const proto::ManifestT& version, const proto::ManifestT& other) {
  if (version.attachments.empty() && other.attachments.empty()) return true;
  const auto name = [](const auto& attachment) { return attachment->name; };
  return std::ranges::find_first_of(version.attachments, other.attachments, {}, name, name) !=
         version.attachments.end();
}

}  // namespace

std::string VersionName(uint64_t number) { return NumberedName(kPrefix, number); }

std::vector<uint64_t> VersionNumbersAmong(const std::vector<std::string>& names) {
  return NumbersAmong(names, kPrefix);
}

absl::StatusOr<std::vector<std::string>> ListVersions(FileSystem& files,
                                                      const std::string& folder) {
  return List(files, folder, Wanted::kAll);
}

absl::StatusOr<std::optional<std::string>> FindLatestVersion(FileSystem& files,
                                                             const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions,
                      List(files, folder, Wanted::kNewest));
  return versions.empty() ? std::nullopt : std::optional(versions.back());
}

absl::StatusOr<std::optional<std::string>> FindPublishedVersion(FileSystem& files,
                                                                const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
  for (const std::string& version : std::views::reverse(versions)) {
    if (version == folder) return version;
    PS_ASSIGN_OR_RETURN(const proto::ManifestT manifest, ReadManifest(files, version));
    if (!manifest.is_unpublished) return version;
  }
  return std::nullopt;
}

absl::StatusOr<proto::ManifestT> ReadManifest(FileSystem& files, const std::string& version) {
  const std::filesystem::path path = std::filesystem::path(version) / kManifestName;
  PS_ASSIGN_OR_RETURN(const Buffer body, ReadChecksummedFile(files, path, kManifestMagic));
  PS_ASSIGN_OR_RETURN(auto manifest, Unpack<proto::ManifestT>(body, path.string()));
  if (manifest.shard_count != kShardCount || manifest.parent >= manifest.version) {
    return Refused(path.string(),
                   " describes a kind of checkpoint that this parashard cannot read");
  }
  const std::vector<uint64_t> named = NumbersAmong({path.parent_path().filename()}, kPrefix);
  if (!named.empty() && named[0] != manifest.version) {
    return absl::DataLossError(absl::StrCat(path.string(),
                                            " is out of place: it was written as that of ",
                                            VersionName(manifest.version)));
  }
  return manifest;
}

absl::StatusOr<NewVersion> BeginVersion(FileSystem& files, const std::string& folder) {
  PS_RETURN_IF_ERROR(files.CreateFolder(folder).status());
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  if (std::ranges::count(names, kManifestName) > 0) {
    return Refused(folder, " is one version of a checkpoint. Name the folder that holds versions.");
  }
  uint64_t number = 0;
  for (const char* suffix : {"", kDraftSuffix}) {
    for (const uint64_t taken : NumbersAmong(names, kPrefix, suffix))
      number = std::max(number, taken);
  }
  const std::unique_ptr<Drafts> drafts = Drafts::For(files, folder);
  // Another writer may take a number first.
  constexpr int kTries = 1000;
  for (int tries = 0; tries < kTries; ++tries) {
    const std::string path = PathOf(folder, ++number);
    PS_ASSIGN_OR_RETURN(const bool is_claimed, drafts->Claim(path));
    if (is_claimed) return NewVersion{number, path, drafts->FolderOf(path)};
  }
  return Refused("other writers take every new version's number in ", folder);
}

absl::Status CommitVersion(FileSystem& files, const NewVersion& version,
                           proto::ManifestT manifest) {
  manifest.version = version.number;
  manifest.shard_count = kShardCount;
  manifest.time = std::time(nullptr);
  return Drafts::For(files, version.folder)
      ->Commit(version.folder, ChecksummedFile(kManifestMagic, Pack(manifest).view()));
}

void DiscardDraft(FileSystem& files, const NewVersion& version) {
  Drafts::For(files, version.folder)->Discard(version.folder).IgnoreError();
}

absl::Status AbandonDrafts(FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  for (const uint64_t number : NumbersAmong(names, kPrefix, kDraftSuffix))
    PS_RETURN_IF_ERROR(Drafts::For(files, folder)->Abandon(PathOf(folder, number)));
  return absl::OkStatus();
}

absl::StatusOr<size_t> CountSinceBase(FileSystem& files, const std::string& folder, size_t bases,
                                      bool (*counts)(const proto::ManifestT&)) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
  if (bases >= versions.size()) return versions.size();
  size_t count = 0;
  for (; count < versions.size() && bases > 0; ++count) {
    PS_ASSIGN_OR_RETURN(const proto::ManifestT manifest,
                        ReadManifest(files, versions[versions.size() - 1 - count]));
    if (manifest.parent == 0 && (counts == nullptr || counts(manifest))) --bases;
  }
  return count;
}

absl::Status PruneVersions(FileSystem& files, const std::string& folder, size_t keep,
                           uint64_t pinned) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  PS_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, FinishedAmong(files, folder, names));
  if (numbers.empty()) return absl::OkStatus();
  for (const uint64_t number : NumbersAmong(names, kPrefix, kDraftSuffix)) {
    if (number < numbers.back()) PS_RETURN_IF_ERROR(RemoveDraft(files, PathOf(folder, number)));
  }
  if (keep >= numbers.size()) return absl::OkStatus();
  std::set<uint64_t> needed(numbers.end() - std::clamp<size_t>(keep, 1, numbers.size()),
                            numbers.end());
  needed.insert(pinned);
  PS_ASSIGN_OR_RETURN(const proto::ManifestT newest,
                      ReadManifest(files, PathOf(folder, numbers.back())));
  // Newest first, so a version goes before its parent does.
  bool has_published = false;
  for (const uint64_t number : std::views::reverse(numbers)) {
    const std::string path = PathOf(folder, number);
    const absl::StatusOr<proto::ManifestT> manifest = ReadManifest(files, path);
    if (needed.contains(number) || !has_published || IsAccessError(manifest.status()))
      PS_RETURN_IF_ERROR(manifest.status());
    if (manifest.ok()) {
      const bool is_own = IsOfSameProgram(*manifest, newest);
      const bool is_newest_published =
          is_own && !manifest->is_unpublished && !std::exchange(has_published, true);
      if (needed.contains(number) || is_newest_published || !is_own) {
        needed.insert(manifest->parent);
        continue;
      }
    }
    PS_RETURN_IF_ERROR(Drafts::For(files, folder)->Retract(path));
    PS_RETURN_IF_ERROR(RemoveDraft(files, path));
  }
  return absl::OkStatus();
}

}  // namespace parashard
