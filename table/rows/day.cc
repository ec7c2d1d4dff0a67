#include "table/rows/day.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "common/text.h"

namespace parashard {

absl::StatusOr<Day> ParseDay(std::string_view text) {
  uint32_t number = 0;
  if (text.size() == 8 && std::ranges::all_of(text, absl::ascii_isdigit) &&
      absl::SimpleAtoi(text, &number)) {
    const auto date =
        std::chrono::year(number / 10000) / std::chrono::month(number / 100 % 100) / (number % 100);
    const int64_t day = std::chrono::sys_days(date).time_since_epoch().count();
    if (date.ok() && day > 0 && day <= std::numeric_limits<Day>::max()) return day;
  }
  return Invalid(Quoted(text), " is not a date as YYYYMMDD, from 19700102 to 21490606");
}

std::string FormatDay(Day day) {
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(day))};
  return absl::StrFormat("%04d%02d%02d", static_cast<int>(date.year()),
                         static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

}  // namespace parashard
