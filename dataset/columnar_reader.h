#pragma once

#include <memory>

#include "dataset/file_reader.h"

namespace parashard {

// Reads the needed columns of a Parquet or Arrow file, a few thousand rows at a time. The shares of
// a file take whole row groups if there are enough of them. Returns null if the share has no rows.
// Its own errors do not name the file.
absl::StatusOr<std::unique_ptr<FileReader>> OpenColumnarReader(FileShare share,
                                                               const ReadOptions& options,
                                                               const Cancellation& cancellation);

}  // namespace parashard
