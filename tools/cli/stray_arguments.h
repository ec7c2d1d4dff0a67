#pragma once

#include <optional>
#include <string>

#include "CLI/CLI.hpp"

namespace parashard {

// After a failed parse: the first argument that `app`, or the command chosen in it, had no use for,
// and what may have been meant.
std::optional<std::string> DescribeStray(const CLI::App& app);

}  // namespace parashard
