#pragma once

#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// Whether `path` begins with a scheme, as "hdfs:/logs" and "s3://logs" do.
bool IsUrl(std::string_view path);

// A request to an object store takes tens of milliseconds, so small ones are made this many at
// once.
inline constexpr int kParallelObjectRequests = 16;

// An object, or a folder of objects, in a store that speaks S3's protocol.
struct S3Url {
  // Takes "s3://BUCKET/KEY", ignoring repeated and final slashes. Refuses all other schemes, and
  // the names "." and "..", which stores treat in different ways.
  static absl::StatusOr<S3Url> Parse(std::string_view url);

  // Equal for all spellings of one URL.
  std::string ToString() const;
  // What the keys in this folder begin with.
  std::string prefix() const { return key.empty() ? "" : key + "/"; }

  std::string bucket;
  std::string key;  // Empty for the bucket itself.
};

}  // namespace parashard
