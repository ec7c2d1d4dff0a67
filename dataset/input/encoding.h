#pragma once

#include <memory>

#include "dataset/input/source.h"

namespace parashard {

// Drops a byte-order mark, and turns UTF-16 into UTF-8. Other text passes as it is. Files of
// well-known binary kinds give an error that names the kind.
absl::StatusOr<std::unique_ptr<Source>> DecodeText(std::unique_ptr<Source> source);

}  // namespace parashard
