#pragma once

// Pieces of messages for people.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/clock.h"

namespace parashard {

// `text` in double quotes, with control characters escaped and a long tail cut off.
std::string Quoted(std::string_view text);

// "1,234,567".
std::string WithCommas(uint64_t number);

// "1 file", "2,000 files".
std::string Counted(uint64_t count, std::string_view noun);

// "0.5 s", "42 s", "3 min 20 s", "2 h 5 min".
std::string FormatSeconds(Seconds duration);

// The candidate that `word` is most likely a slip for, or "" if none is close.
std::string Nearest(std::string_view word, std::span<const std::string> candidates);

// " Did you mean "x"?" for the nearest candidate, or "".
std::string DidYouMean(std::string_view word, std::span<const std::string> candidates);

}  // namespace parashard
