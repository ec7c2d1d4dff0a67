#pragma once

// Cells that hold a list as Python, NumPy or JSON print it: ['a', 'b'], [1 2 3] or ["a","b"].

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace parashard {

inline bool IsInBrackets(std::string_view cell) {
  return cell.starts_with('[') && cell.ends_with(']');
}

// The items of a cell in brackets, without None and the like. Returns nothing unless each item is a
// quoted text, a number or a boolean, since "[deleted]" is an id of its own.
std::optional<std::vector<std::string>> ReadList(std::string_view cell);

// Whether a cell in brackets that ReadList declines is a list all the same: one that is nested,
// abridged, or has bare words as in Spark's "[a, b]".
bool LooksLikeList(std::string_view cell);

}  // namespace parashard
