#pragma once

#include <memory>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"
#include "dataset/input/records.h"

namespace parashard {

// Paddle's format: for each of `options.slots` in turn, a count and then that many values.
absl::StatusOr<std::unique_ptr<Parser>> MakeMultislotParser(const FormatOptions& options,
                                                            const RecordReader& reader);

}  // namespace parashard
