#pragma once

// What table clients and servers agree on beyond the schema.

#include <cstddef>
#include <cstdint>

namespace parashard {

// A client sends no change whose number is this far beyond its oldest unanswered one. So a
// server need remember only that many outcomes, and hold only that many early arrivals.
inline constexpr uint64_t kChangeWindow = 64;

}  // namespace parashard
