#pragma once

#include <memory>

#include "common/io/file_system.h"
#include "common/io/s3/s3_client.h"

// Objects as the files of a FileSystem. `client` must outlive each.
namespace parashard {

// Streams to the store in parts. The object appears, whole, at the first Sync, and cannot grow
// after that.
std::unique_ptr<WritableFile> CreateObject(const S3Client& client, S3Url url);

// Reads ahead, as each request takes long. Reads fail once the object has been replaced.
absl::StatusOr<std::unique_ptr<ReadableFile>> OpenObject(const S3Client& client, S3Url url);

// The lock is the object's existence, so it outlasts a holder that is killed. Refuses a store that
// ignores the conditions of puts.
absl::StatusOr<std::unique_ptr<FileLock>> LockObject(const S3Client& client, const S3Url& url);

// A conditional put. Returns false if the object exists.
absl::StatusOr<bool> PutNewObject(const S3Client& client, const S3Url& url, std::string_view bytes);

}  // namespace parashard
