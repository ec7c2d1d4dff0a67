#pragma once

#include <optional>
#include <string>

#include "CLI/CLI.hpp"

namespace parashard {

// After a failed parse, describes the first argument that `app` or its chosen subcommand did not
// recognize, and suggests what may have been meant.
std::optional<std::string> DescribeUnknownArgument(const CLI::App& app);

}  // namespace parashard
