#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/io/url.h"

namespace Aws::S3 {
class S3Client;
}  // namespace Aws::S3

namespace parashard {

// The few S3 requests that checkpoints need, through the AWS SDK. That finds the credentials and
// the region as other AWS tools do, and retries what may succeed later.
//
// Errors name their URL. A missing object gives NotFound, and a store that cannot be reached gives
// Unknown, as a broken disk does. Thread-safe.
class S3Client {
 public:
  struct ObjectInfo {
    uint64_t size = 0;
    std::string etag;
    std::string writer;  // As given to PutIf.
  };

  struct Range {
    std::string bytes;
    ObjectInfo object;
  };

  S3Client();
  ~S3Client();

  absl::StatusOr<ObjectInfo> Head(const S3Url& url) const;
  // Gives up to `count` bytes, which must be more than 0. Fails if `etag` is not empty, and not the
  // object's.
  absl::StatusOr<Range> Get(const S3Url& url, uint64_t offset, uint64_t count,
                            const std::string& etag) const;

  absl::Status Put(const S3Url& url, std::string_view bytes) const;
  // A conditional put: only if the object has `etag` or, if that is empty, does not exist. Returns
  // whether the object is now `writer`'s. That name must be unique, so that a put whose reply was
  // lost is told from a rival's.
  absl::StatusOr<bool> PutIf(const S3Url& url, std::string_view bytes, const std::string& etag,
                             const std::string& writer) const;

  // A multipart upload. BeginUpload gives its id, and UploadPart the etag of part `number`, from 1.
  absl::StatusOr<std::string> BeginUpload(const S3Url& url) const;
  absl::StatusOr<std::string> UploadPart(const S3Url& url, const std::string& id, int number,
                                         std::string_view bytes) const;
  absl::Status CompleteUpload(const S3Url& url, const std::string& id,
                              std::span<const std::string> etags) const;
  void AbortUpload(const S3Url& url, const std::string& id) const;

  enum class Depth { kOneLevel, kAll };
  // The keys in a folder. With kOneLevel, each subfolder is one key, which ends in a slash.
  absl::StatusOr<std::vector<std::string>> List(const S3Url& folder, Depth depth) const;
  // Succeeds also if there is no such object.
  absl::Status Delete(const S3Url& url) const;

 private:
  const std::unique_ptr<Aws::S3::S3Client> sdk_;
};

}  // namespace parashard
