#pragma once

#include <cstdint>
#include <string_view>

#include "absl/time/civil_time.h"
#include "common/status.h"
#include "dataset/schema/schema.h"

namespace parashard {

// Reads ISO 8601, or Unix time in seconds, milliseconds, microseconds or nanoseconds. A time that
// has an offset is converted to UTC, and any other is taken as it is written.
absl::StatusOr<absl::CivilSecond> ParseTimeCell(std::string_view text);

// Monday is the weekday 0, and weeks are ISO's. The numbers are part of the checkpoint format.
int64_t PartOf(absl::CivilSecond time, TimePart part);

}  // namespace parashard
