#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace parashard {

// The most parts of a dotted key, and the most lists and inline tables around a value.
inline constexpr size_t kMaxNesting = 32;

// The line, from 1, on which a TOML document first goes past kMaxNesting. toml++ recurses over the
// tables of a dotted key with no limit, so this must be asked before it parses.
std::optional<size_t> FindDeepNesting(std::string_view toml);

}  // namespace parashard
