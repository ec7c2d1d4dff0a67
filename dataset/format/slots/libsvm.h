#pragma once

#include <memory>

#include "dataset/format/options.h"
#include "dataset/format/parser.h"

namespace parashard {

// Lines of "LABEL INDEX:VALUE ...". They make one slot, in which each index is an id and its
// value the id's weight.
std::unique_ptr<Parser> MakeLibsvmParser(const FormatOptions& options);

}  // namespace parashard
