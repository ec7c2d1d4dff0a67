#pragma once

#include <memory>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"

namespace parashard {

// Makes the parser of `options.format` for one file. It may peek at the file's first records.
absl::StatusOr<std::unique_ptr<Parser>> MakeParser(FormatOptions options,
                                                   const RecordReader& records);

}  // namespace parashard
