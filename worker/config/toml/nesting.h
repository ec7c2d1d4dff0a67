#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace parashard {

// The most parts of a dotted key, and the most lists and inline tables around a value.
inline constexpr size_t kMaxNesting = 32;

// Returns the line, from 1, on which a TOML document first exceeds kMaxNesting. toml++ recurses
// over the tables of a dotted key with no limit, so call this before it parses.
std::optional<size_t> FindDeepNesting(std::string_view toml);

}  // namespace parashard
