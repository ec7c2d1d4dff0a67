#pragma once

// What table clients and servers agree on beyond the schema.

#include <cstddef>
#include <cstdint>

#include "table/rows/entry.h"

namespace parashard {

// The size of the duplicate window. A client sends no change whose number is this far beyond its
// oldest unanswered one. So a server need cache only that many replies, and hold only that many
// early arrivals.
inline constexpr uint64_t kDuplicateWindowSize = 64;

// The counts of one of a frame's keys. A push lists only those that are not one show and no click.
struct IndexedCounts {
  uint32_t index;
  Counts counts;
};

// The rows of one table that have come and gone since a server's start. A read that is resent may
// count twice, but never a change.
struct Traffic {
  bool operator==(const Traffic&) const = default;

  uint64_t pulled_rows = 0;
  uint64_t pushed_rows = 0;
  uint64_t fetched_rows = 0;
  uint64_t written_back_rows = 0;
};

}  // namespace parashard
