#include "checkpoint/versions.h"

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/flat.h"
#include "table/index/shards.h"

namespace parashard {
namespace {

constexpr char kPrefix[] = "version-";
constexpr char kDraft[] = ".partial";

std::string PathOf(const std::string& folder, uint64_t number) {
  return std::filesystem::path(folder) / VersionName(number);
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
  const absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  PS_RETURN_IF_ERROR(names.status());
  const auto is_of_version = [](const std::string& name) {
    return name == kManifestName || name.starts_with("table-0.shards-");
  };
  if (std::ranges::any_of(*names, is_of_version)) return std::vector{folder};
  std::vector<std::string> versions;
  for (const uint64_t number : NumbersAmong(*names, kPrefix)) {
    versions.push_back(PathOf(folder, number));
  }
  return versions;
}

absl::StatusOr<std::optional<std::string>> FindLatestVersion(FileSystem& files,
                                                             const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> versions, ListVersions(files, folder));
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
  for (const char* suffix : {"", kDraft}) {
    for (const uint64_t taken : NumbersAmong(names, kPrefix, suffix))
      number = std::max(number, taken);
  }
  // Another writer may take a number first.
  while (true) {
    const std::string path = PathOf(folder, ++number);
    PS_ASSIGN_OR_RETURN(const bool created, files.CreateFolder(path + kDraft));
    if (created) return NewVersion{number, path, path + kDraft};
  }
}

absl::Status CommitVersion(FileSystem& files, const NewVersion& version,
                           proto::ManifestT manifest) {
  manifest.version = version.number;
  manifest.shard_count = kShardCount;
  manifest.time = std::time(nullptr);
  PS_RETURN_IF_ERROR(files.WriteFile(absl::StrCat(version.draft, "/", kManifestName),
                                     ChecksummedFile(kManifestMagic, Pack(manifest).view())));
  // The files' names must be durable before the version's is.
  PS_RETURN_IF_ERROR(files.Sync(version.draft));
  PS_RETURN_IF_ERROR(files.Rename(version.draft, version.folder));
  PS_RETURN_IF_ERROR(files.Sync(version.folder + "/.."));
  // The checkpoint folder may itself be new, but we may have no right to read its parent.
  files.Sync(version.folder + "/../..").IgnoreError();
  return absl::OkStatus();
}

absl::Status RemoveDrafts(FileSystem& files, const std::string& folder) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  for (const uint64_t number : NumbersAmong(names, kPrefix, kDraft)) {
    PS_RETURN_IF_ERROR(files.Remove(PathOf(folder, number) + kDraft));
  }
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

absl::Status PruneVersions(FileSystem& files, const std::string& folder, size_t keep) {
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  const std::vector<uint64_t> numbers = NumbersAmong(names, kPrefix);
  if (numbers.empty()) return absl::OkStatus();
  for (const uint64_t number : NumbersAmong(names, kPrefix, kDraft)) {
    if (number < numbers.back()) PS_RETURN_IF_ERROR(files.Remove(PathOf(folder, number) + kDraft));
  }
  if (keep >= numbers.size()) return absl::OkStatus();
  std::set<uint64_t> needed(numbers.end() - std::clamp<size_t>(keep, 1, numbers.size()),
                            numbers.end());
  PS_ASSIGN_OR_RETURN(const proto::ManifestT newest,
                      ReadManifest(files, PathOf(folder, numbers.back())));
  // Newest first, so a version goes before its parent does.
  bool has_published = false;
  for (const uint64_t number : std::views::reverse(numbers)) {
    const std::string path = PathOf(folder, number);
    const absl::StatusOr<proto::ManifestT> manifest = ReadManifest(files, path);
    if (needed.contains(number) || !has_published) PS_RETURN_IF_ERROR(manifest.status());
    if (manifest.ok()) {
      const bool is_own = IsOfSameProgram(*manifest, newest);
      const bool is_newest_published =
          is_own && !manifest->is_unpublished && !std::exchange(has_published, true);
      if (needed.contains(number) || is_newest_published || !is_own) {
        needed.insert(manifest->parent);
        continue;
      }
    }
    PS_RETURN_IF_ERROR(files.Rename(path, path + kDraft));
    PS_RETURN_IF_ERROR(files.Sync(folder));
    PS_RETURN_IF_ERROR(files.Remove(path + kDraft));
  }
  return absl::OkStatus();
}

}  // namespace parashard
