#pragma once

#include <memory>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"
#include "dataset/input/records.h"

namespace parashard {

absl::StatusOr<std::unique_ptr<Parser>> MakeCsvParser(const FormatOptions& options,
                                                      const RecordReader& reader);

// Criteo's logs are csv with fixed columns: label, the counts I1 to I13, and the ids C1 to C26.
absl::StatusOr<std::unique_ptr<Parser>> MakeCriteoParser(FormatOptions options,
                                                         const RecordReader& reader);

}  // namespace parashard
