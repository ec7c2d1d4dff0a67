#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/config/online_settings.h"
#include "worker/config/toml/section.h"

namespace parashard {

// Returns nullopt if the section is empty. Also checks the `patterns` of data.train against it.
std::optional<OnlineSettings> ReadOnline(Section online, Section data,
                                         const std::vector<std::string>& patterns);

}  // namespace parashard
