#pragma once

#include <cstddef>
#include <deque>

#include "server/engine/row_work.h"

namespace parashard {

// Where the latest pulls found their rows. A trainer pushes the keys that it has just pulled, and
// with this the push need not look them up again. Not thread-safe.
class RecentPulls {
 public:
  // Gives the part of a pull room to note its rows in. The pull must be submitted before any push
  // that recalls it.
  void Remember(RowPart& part);

  // Gives the part of a push the notes of a pull of exactly its keys, if there are any.
  void Recall(RowPart& part);

  // Call when rows have moved or left memory.
  void Clear() { *this = {}; }

 private:
  std::deque<RowPart> pulls_;  // Without their values.
  size_t keys_ = 0;
};

}  // namespace parashard
