#pragma once

#include <memory>

#include "common/io/source.h"

namespace parashard {

// Decompresses `source` if it starts with the magic number of gzip or zstd. A stream that is
// truncated or fails its checksum gives an error.
absl::StatusOr<std::unique_ptr<Source>> Decompress(std::unique_ptr<Source> source);

}  // namespace parashard
