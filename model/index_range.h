#pragma once

#include <cstddef>

namespace parashard {

// The samples, or the distinct keys, [begin, end) of a batch: those of one task.
struct IndexRange {
  size_t size() const { return end - begin; }

  size_t begin;
  size_t end;
};

}  // namespace parashard
