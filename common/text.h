#pragma once

// Text that people read and type.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"
#include "common/status.h"

namespace parashard {

// `text` in double quotes, with control characters escaped and a long tail cut off.
std::string Quoted(std::string_view text);

// "1,234,567".
std::string WithCommas(uint64_t number);

// "1 file", "2,000 files".
std::string Counted(uint64_t count, std::string_view noun);

// "a", "a and b", "a, b and c". Of a long list, the first few "and 40 more".
std::string Listed(std::vector<std::string> names);

// `noun` before each number, as in "trainer 1 and trainer 3".
std::string Listed(std::string_view noun, const std::vector<uint32_t>& numbers);

// "0.5 s", "42 s", "3 min 20 s", "2 h 5 min".
std::string FormatSeconds(Seconds duration);

// The candidate of which `word` is most likely a misspelling, or "" if none is close.
std::string Nearest(std::string_view word, std::span<const std::string> candidates);

// " Did you mean "x"?" for the nearest candidate, or "".
std::string DidYouMean(std::string_view word, std::span<const std::string> candidates);

// "512 bytes", "1.5 MiB", "20 GiB".
std::string FormatBytes(uint64_t bytes);

// Reads a size such as "8GiB", "1.5 GB", "512Mi" or "1000000".
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);

}  // namespace parashard
