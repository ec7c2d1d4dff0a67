#pragma once

// The formats whose words name their slots, which may come in any order, repeat or be absent:
// slot, with words of "NAME:VALUE"; and libffm, with a label and then "FIELD:INDEX:VALUE".

#include <memory>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"

namespace parashard {

// Reads the slots of `options.slots`, and skips any others.
absl::StatusOr<std::unique_ptr<Parser>> MakeNamedSlotParser(FormatOptions options);

}  // namespace parashard
