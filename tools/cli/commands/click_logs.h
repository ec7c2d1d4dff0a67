#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace parashard {

// A made-up click log in csv, with the columns click, user, item, site, hour, price and history.
// Whether a user clicks depends mostly on how well the item suits them, which only a model of
// feature pairs can learn. Logs of different seeds come from the same users and items.
std::string GenerateClickLog(size_t rows, uint64_t seed);

}  // namespace parashard
