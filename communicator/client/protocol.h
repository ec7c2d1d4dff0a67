#pragma once

// What table clients and servers agree on beyond the schema.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/buffer.h"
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

// A push's frame of counts, for keys that have `counts`.
inline Buffer EncodeCounts(std::span<const Counts> counts) {
  if (counts.empty()) return {};
  const Buffer buffer = Buffer::Allocate<IndexedCounts>(counts.size());
  const std::span<IndexedCounts> entries = buffer.As<IndexedCounts>();
  size_t kept = 0;
  // Each is written and then perhaps kept, as a branch would often be mispredicted.
  for (uint32_t i = 0; i < counts.size(); ++i) {
    entries[kept] = {i, counts[i]};
    kept += std::bit_cast<uint64_t>(counts[i]) != std::bit_cast<uint64_t>(kOneShow) ? 1 : 0;
  }
  return buffer.Slice<IndexedCounts>(0, kept);
}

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
