#include "dataset/format/time_text.h"

#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/text.h"

namespace parashard {
namespace {

std::optional<absl::CivilSecond> ReadIso(std::string_view text) {
  std::string iso(absl::StripSuffix(text, " UTC"));
  if (constexpr size_t kDate = 10; iso.size() > kDate && iso[kDate] == ' ') iso[kDate] = 'T';
  if (iso.size() > 7 && iso[4] == '/' && iso[7] == '/') iso[4] = iso[7] = '-';
  for (const char* format :
       {"%E4Y-%m-%dT%H:%M:%E*S", "%E4Y-%m-%dT%H:%M:%E*S %Ez", "%E4Y-%m-%d", "%E4Y-%m-%dT%H:%M",
        "%E4Y-%m-%dT%H:%M %Ez", "%E4Y%m%d", "%E4Y%m%dT%H%M%S", "%E4Y%m%dT%H%M%S%Ez"}) {
    if (absl::Time time;
        absl::ParseTime(format, iso, &time, nullptr) && absl::ascii_isdigit(iso[0]))
      return absl::ToCivilSecond(time, absl::UTCTimeZone());
  }
  return std::nullopt;
}

// The units cannot be mistaken for each other from 1973 to 2200.
std::optional<absl::CivilSecond> ReadUnix(double number) {
  constexpr double kEndOfSeconds = 1e11;
  for (int unit = 0; unit < 3 && number >= kEndOfSeconds; ++unit) number /= 1000;
  constexpr double kYear2200 = 7'258'118'400;
  if (!(std::abs(number) < kYear2200)) return std::nullopt;
  return absl::CivilSecond(1970) + static_cast<int64_t>(std::floor(number));
}

// Digits such as 2026030117 are far more likely a date and an hour than the Unix time that they
// would be, which is before 1977 or, for now, years ahead.
bool IsCompactTime(std::string_view text, double number) {
  absl::Time unused;
  const auto fits = [&](const char* format) {
    return absl::ParseTime(format, text, &unused, nullptr);
  };
  // A spreadsheet's serial number of a day, or an hour with a short year, as in 14102100.
  if ((number >= 1e4 && number < 1e5) || (number >= 1e7 && number < 1e8)) return true;
  if (text.size() == 12) return text.starts_with("20") && fits("%E4Y%m%d%H%M");
  return text.size() == 10 && text.starts_with("20") && fits("%E4Y%m%d%H") &&
         absl::FromUnixSeconds(static_cast<int64_t>(number)) > absl::Now() + absl::Hours(24 * 366);
}

}  // namespace

absl::StatusOr<absl::CivilSecond> ParseTimeCell(std::string_view text) {
  double number = 0;
  const bool is_number = absl::SimpleAtod(text, &number);
  const bool may_be_date = text.size() == 8 && number > 19'000'000 && number < 22'000'000;
  std::optional<absl::CivilSecond> time = !is_number || may_be_date ? ReadIso(text) : std::nullopt;
  if (!time && is_number && !IsCompactTime(text, number)) time = ReadUnix(number);
  if (time) return *time;
  return Invalid(Quoted(text),
                 " is neither a time in ISO 8601, such as 2026-03-01T13:30:00, nor Unix time");
}

int64_t PartOf(absl::CivilSecond time, TimePart part) {
  const int weekday = static_cast<int>(absl::GetWeekday(time));
  switch (part) {
    case TimePart::kMinute:
      return time.minute();
    case TimePart::kHour:
      return time.hour();
    case TimePart::kWeekday:
      return weekday;
    case TimePart::kDay:
      return time.day();
    case TimePart::kWeek:  // A week belongs to the year of its Thursday.
      return (absl::GetYearDay(absl::CivilDay(time) - weekday + 3) - 1) / 7 + 1;
    case TimePart::kMonth:
      return time.month();
    case TimePart::kYear:
      return time.year();
  }
  return 0;
}

}  // namespace parashard
