#include "checkpoint/versions.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "checkpoint/format.h"
#include "common/flat.h"
#include "table/shards.h"

namespace parashard {
namespace {

std::string VersionName(uint64_t number) { return absl::StrFormat("version-%06d", number); }

// Newest first, whole or not.
std::vector<uint64_t> VersionsAmong(const std::vector<std::string>& names) {
  std::vector<uint64_t> numbers;
  for (const std::string& name : names) {
    uint64_t number = 0;
    if (absl::SimpleAtoi(name.substr(name.find('-') + 1), &number) && name == VersionName(number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

}  // namespace

absl::StatusOr<std::optional<std::string>> FindLatestVersion(FileSystem& files,
                                                             const std::string& folder) {
  const absl::StatusOr<std::vector<std::string>> names = files.List(folder);
  if (absl::IsNotFound(names.status())) return std::nullopt;
  PS_RETURN_IF_ERROR(names.status());
  if (std::ranges::count(*names, kManifestName) > 0) return folder;
  for (const uint64_t number : VersionsAmong(*names)) {
    std::string version = std::filesystem::path(folder) / VersionName(number);
    PS_ASSIGN_OR_RETURN(const std::vector<std::string> contents, files.List(version));
    if (std::ranges::count(contents, kManifestName) > 0) return version;
  }
  return std::nullopt;
}

absl::StatusOr<NewVersion> BeginVersion(FileSystem& files, const std::string& folder) {
  PS_RETURN_IF_ERROR(files.CreateFolder(folder).status());
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(folder));
  const std::vector<uint64_t> existing = VersionsAmong(names);
  // Another writer may take a number first.
  for (uint64_t number = existing.empty() ? 1 : existing[0] + 1;; ++number) {
    const std::string path = std::filesystem::path(folder) / VersionName(number);
    PS_ASSIGN_OR_RETURN(const bool created, files.CreateFolder(path));
    if (created) return NewVersion{number, path};
  }
}

absl::Status CommitVersion(FileSystem& files, const NewVersion& version,
                           proto::ManifestT manifest) {
  manifest.version = version.number;
  manifest.shard_count = kShardCount;
  const Buffer body = Pack(manifest);
  const std::string path = absl::StrCat(version.folder, "/", kManifestName);
  const std::string draft = path + ".draft";
  PS_RETURN_IF_ERROR(files.WriteFile(
      draft, absl::StrCat(FileHeader(kManifestMagic, Crc32c(body.view())), body.view())));
  // The parts' names must be durable before the manifest that lists them is.
  PS_RETURN_IF_ERROR(files.SyncFolder(version.folder));
  PS_RETURN_IF_ERROR(files.Rename(draft, path));
  PS_RETURN_IF_ERROR(files.SyncFolder(version.folder));
  // The checkpoint folder may itself be new.
  PS_RETURN_IF_ERROR(files.SyncFolder(version.folder + "/.."));
  files.SyncFolder(version.folder + "/../..").IgnoreError();  // We may have no right to read it.
  return absl::OkStatus();
}

}  // namespace parashard
