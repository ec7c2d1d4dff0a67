#include "server/config/allowed_folders.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "common/io/url.h"

namespace parashard {
namespace {

// Absolute, with no links, and ending in a slash. Empty if that cannot be worked out.
std::string Resolved(const std::string& path) {
  if (path == "s3://") return path;  // All buckets.
  if (IsUrl(path)) {
    const absl::StatusOr<S3Url> url = S3Url::Parse(path);
    return url.ok() ? url->ToString() + "/" : "";
  }
  std::error_code error;
  const auto absolute = std::filesystem::absolute(path, error);
  const auto resolved = error ? absolute : std::filesystem::weakly_canonical(absolute, error);
  return error ? "" : (resolved / "").string();
}

}  // namespace

absl::Status CheckAllowed(const std::string& folder, const std::vector<std::string>& allowed) {
  if (!folder.starts_with('/') && !IsUrl(folder))
    return Invalid("the folder ", folder, " is not an absolute path");
  const std::string wanted = Resolved(folder);
  for (const std::string& root : allowed) {
    const std::string prefix = Resolved(root);
    if (!prefix.empty() && wanted.starts_with(prefix)) return absl::OkStatus();
  }
  return absl::PermissionDeniedError(absl::StrCat(
      folder, " is outside the folders that this server may use (",
      allowed.empty() ? "none" : absl::StrJoin(allowed, ", "),
      "). Allow it with --allow-dir for `parashard serve`, with allow_dirs for "
      "fleet.init_server, as the job's checkpoint.dir, or in the server's PARASHARD_ALLOW_DIRS."));
}

}  // namespace parashard
