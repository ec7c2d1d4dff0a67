#pragma once

#include "dataset/format/options.h"
#include "worker/config/toml/section.h"

namespace parashard {

// Reads the keys of [data] that describe the format.
FormatOptions ReadFormat(Section& data);

}  // namespace parashard
