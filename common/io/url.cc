#include "common/io/url.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace parashard {
namespace {

constexpr std::string_view kScheme = "s3://";

bool FitsScheme(char c) { return absl::ascii_isalnum(c) || c == '+' || c == '-' || c == '.'; }
bool FitsBucket(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_'; }

}  // namespace

bool IsUrl(std::string_view path) {
  const std::string_view scheme = path.substr(0, path.find(":/"));
  return !scheme.empty() && scheme.size() < path.size() && absl::ascii_isalpha(scheme[0]) &&
         std::ranges::all_of(scheme, FitsScheme);
}

absl::StatusOr<S3Url> S3Url::Parse(std::string_view url) {
  if (!url.starts_with(kScheme)) {
    return Invalid(Quoted(url), " is neither a local folder nor of the form s3://BUCKET/FOLDER",
                   url.starts_with("s3:/")
                       ? ". It lacks a slash, as it would after passing through a pathlib.Path."
                       : "");
  }
  const std::vector<std::string_view> names =
      absl::StrSplit(url.substr(kScheme.size()), '/', absl::SkipEmpty());
  if (names.empty() || url[kScheme.size()] == '/' || !std::ranges::all_of(names[0], FitsBucket)) {
    // The URL is left out, as it may hold a password.
    return Invalid(
        "s3:// must be followed by a bucket's name. The store's address goes in AWS_ENDPOINT_URL, "
        "and its keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  }
  if (std::ranges::count(names, ".") + std::ranges::count(names, "..") > 0)
    return Invalid(Quoted(url), " has a part \".\" or \"..\", which object storage cannot follow");
  return S3Url{std::string(names[0]), absl::StrJoin(names.begin() + 1, names.end(), "/")};
}

std::string S3Url::ToString() const {
  return absl::StrCat(kScheme, bucket, key.empty() ? "" : "/", key);
}

}  // namespace parashard
