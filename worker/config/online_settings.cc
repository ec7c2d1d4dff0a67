#include "worker/config/online_settings.h"

#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace parashard {
namespace {

// Returns the value of the placeholder {`field`}, or nullopt if there is no such placeholder.
std::optional<std::string> ValueOf(std::string_view field, Day day, const std::string& name) {
  if (field == "day") return FormatDay(day);
  if (field == "pass") return name;
  if (absl::ConsumePrefix(&field, "day:")) {
    return absl::FormatTime(field, absl::UnixEpoch() + absl::Hours(24) * day, absl::UTCTimeZone());
  }
  size_t width = 0;
  if (!absl::ConsumePrefix(&field, "pass:0") || field.size() != 1 ||
      !absl::SimpleAtoi(field, &width))
    return std::nullopt;
  return std::string(width > name.size() ? width - name.size() : 0, '0') + name;
}

}  // namespace

std::string OnlineSettings::NameOf(Partition partition) const {
  return Fill("{day}/{pass}", partition);
}

std::string OnlineSettings::Fill(const std::string& pattern, Partition partition) const {
  std::string filled;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t end = pattern[at] == '{' ? pattern.find('}', at) : pattern.npos;
    const auto value = end == pattern.npos
                           ? std::nullopt
                           : ValueOf(pattern.substr(at + 1, end - at - 1), partition.day,
                                     partition_names[partition.index]);
    filled += value.value_or(std::string(1, pattern[at]));
    if (value) at = end;
  }
  return filled;
}

std::optional<Partition> OnlineSettings::After(Partition partition, uint64_t count) const {
  const uint64_t day = partition.day + (partition.index + count) / partition_names.size();
  if (day > std::numeric_limits<Day>::max()) return std::nullopt;
  return Partition{static_cast<Day>(day),
                   static_cast<uint32_t>((partition.index + count) % partition_names.size())};
}

}  // namespace parashard
