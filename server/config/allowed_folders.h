#pragma once

#include <string>
#include <vector>

#include "common/status.h"

namespace parashard {

// Fails unless `folder` is an absolute path that, with its symbolic links resolved, lies in one of
// `allowed`. The folder need not exist.
absl::Status CheckAllowed(const std::string& folder, const std::vector<std::string>& allowed);

}  // namespace parashard
