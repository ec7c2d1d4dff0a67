#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/status.h"

namespace parashard {

// Days since 1970-01-01. 0 stands for no date.
using Day = uint16_t;

// Reads "YYYYMMDD".
absl::StatusOr<Day> ParseDay(std::string_view text);
std::string FormatDay(Day day);

}  // namespace parashard
