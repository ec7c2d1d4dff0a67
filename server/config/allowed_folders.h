#pragma once

#include <string>
#include <vector>

#include "common/status.h"

namespace parashard {

// Fails unless `folder` is an absolute path that, with its links followed, lies in one of
// `allowed`. It need not exist.
absl::Status CheckAllowed(const std::string& folder, const std::vector<std::string>& allowed);

}  // namespace parashard
