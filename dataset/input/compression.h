#pragma once

#include <memory>

#include "common/io/source.h"

namespace parashard {

// Unpacks `source` if it starts as gzip or zstd does, whatever its name. A stream that is cut short
// or fails its checksum gives an error.
absl::StatusOr<std::unique_ptr<Source>> Decompress(std::unique_ptr<Source> source);

}  // namespace parashard
