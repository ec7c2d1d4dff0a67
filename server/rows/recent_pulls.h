#pragma once

#include <cstddef>
#include <deque>

#include "server/rows/row_work.h"

namespace parashard {

// A cache of the row ids that the latest pulls found. A trainer pushes the keys that it has just
// pulled, so the push can skip the index. Not thread-safe.
class RecentPulls {
 public:
  // Gives a pull's part a buffer for its row ids. The pull must run before any push that
  // recalls them.
  void Remember(RowPart& part);

  // Gives a push's part the row ids from a pull of exactly the same keys, if there was one.
  void Recall(RowPart& part);

  // Call when rows have moved or left memory.
  void Clear() { *this = {}; }

 private:
  std::deque<RowPart> pulls_;  // Without their values.
  size_t keys_ = 0;
};

}  // namespace parashard
