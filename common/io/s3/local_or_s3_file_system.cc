#include "common/io/s3/local_or_s3_file_system.h"

#include <set>
#include <utility>

#include "absl/strings/strip.h"
#include "common/concurrency/thread_pool.h"
#include "common/io/s3/s3_files.h"

namespace parashard {
namespace {

absl::Status NotForObjects(std::string_view verb, const std::string& path) {
  return Invalid("cannot ", verb, " ", path, ", as that needs a local file");
}

}  // namespace

const S3Client& LocalOrS3FileSystem::s3() {
  std::call_once(is_connected_, [this] { s3_ = std::make_unique<S3Client>(); });
  return *s3_;
}

absl::StatusOr<std::unique_ptr<WritableFile>> LocalOrS3FileSystem::Create(const std::string& path) {
  if (!IsUrl(path)) return local_.Create(path);
  PS_ASSIGN_OR_RETURN(S3Url url, S3Url::Parse(path));
  return CreateObject(s3(), std::move(url));
}

absl::StatusOr<std::unique_ptr<WritableFile>> LocalOrS3FileSystem::OpenToAppend(
    const std::string& path) {
  return IsUrl(path) ? NotForObjects("append to", path) : local_.OpenToAppend(path);
}

absl::StatusOr<std::unique_ptr<ReadableFile>> LocalOrS3FileSystem::Open(const std::string& path) {
  if (!IsUrl(path)) return local_.Open(path);
  PS_ASSIGN_OR_RETURN(S3Url url, S3Url::Parse(path));
  return OpenObject(s3(), std::move(url));
}

absl::StatusOr<bool> LocalOrS3FileSystem::CreateFolder(const std::string& path) {
  return IsUrl(path) ? false : local_.CreateFolder(path);
}

absl::StatusOr<std::vector<std::string>> LocalOrS3FileSystem::List(const std::string& folder) {
  if (!IsUrl(folder)) return local_.List(folder);
  PS_ASSIGN_OR_RETURN(const S3Url url, S3Url::Parse(folder));
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> keys,
                      s3().List(url, S3Client::Depth::kOneLevel));
  std::set<std::string> names;
  for (const std::string& key : keys)
    names.emplace(absl::StripSuffix(absl::StripPrefix(key, url.prefix()), "/"));
  // Consoles make a folder by an empty object of its own name.
  names.erase("");
  return std::vector(names.begin(), names.end());
}

absl::Status LocalOrS3FileSystem::Sync(const std::string& path) {
  return IsUrl(path) ? absl::OkStatus() : local_.Sync(path);
}

absl::StatusOr<std::unique_ptr<FileLock>> LocalOrS3FileSystem::Lock(const std::string& path) {
  if (!IsUrl(path)) return local_.Lock(path);
  PS_ASSIGN_OR_RETURN(const S3Url url, S3Url::Parse(path));
  return LockObject(s3(), url);
}

absl::Status LocalOrS3FileSystem::Link(const std::string& from, const std::string& to) {
  return IsUrl(from) || IsUrl(to) ? NotForObjects("link", from) : local_.Link(from, to);
}

absl::Status LocalOrS3FileSystem::Rename(const std::string& from, const std::string& to) {
  return IsUrl(from) || IsUrl(to) ? NotForObjects("rename", from) : local_.Rename(from, to);
}

absl::Status LocalOrS3FileSystem::Remove(const std::string& path) {
  if (!IsUrl(path)) return local_.Remove(path);
  PS_ASSIGN_OR_RETURN(const S3Url url, S3Url::Parse(path));
  if (url.key.empty()) return Invalid("cannot remove ", path, ", as it is a whole bucket");
  PS_ASSIGN_OR_RETURN(std::vector<std::string> keys, s3().List(url, S3Client::Depth::kAll));
  keys.push_back(url.key);
  return ForEachInParallel(keys.size(), kParallelObjectRequests,
                           [&](size_t i) { return s3().Delete({url.bucket, keys[i]}); });
}

absl::Status LocalOrS3FileSystem::ReplaceFile(const std::string& path, std::string_view bytes) {
  return IsUrl(path) ? WriteFile(path, bytes) : local_.ReplaceFile(path, bytes);
}

absl::StatusOr<bool> LocalOrS3FileSystem::PutIfAbsent(const std::string& path,
                                                      std::string_view bytes) {
  PS_ASSIGN_OR_RETURN(const S3Url url, S3Url::Parse(path));
  return PutNewObject(s3(), url, bytes);
}

}  // namespace parashard
