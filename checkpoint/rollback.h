#pragma once

#include <string>

#include "checkpoint/reader.h"

namespace parashard {

// Publishes, as the next version under `folder`, one that is the same as its version `target`: a
// delta with no changes. So no number ever names two states. Gives the new version's folder.
absl::StatusOr<std::string> RollBack(FileSystem& files, const std::string& folder,
                                     const CheckpointReader& target);

}  // namespace parashard
