#pragma once

#include <functional>
#include <string_view>

namespace parashard {

// Takes one line for the user, without its newline. Called from any thread.
using Logger = std::function<void(std::string_view line)>;

}  // namespace parashard
