#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "table/rows/entry.h"

namespace parashard {

// What a table needs to tell its changes since an earlier save. Each save ends a generation.
struct ChangeHistory {
  struct Deletion {
    Key key;
    uint64_t generation;
  };

  // Whether the changes that came after the generation `since` are known.
  bool Reaches(uint64_t since) const {
    return since >= oldest && since < generation &&
           generation - since <= std::numeric_limits<uint8_t>::max();
  }

  // Gives up all that came before now.
  void Forget() {
    oldest = generation;
    deletions = {};
  }

  uint64_t generation = 0;
  uint64_t oldest = 0;
  std::vector<Deletion> deletions;
};

// Picks the entries that changed after one generation and up to another. As an entry has only the
// low byte of its generation, a few much older ones pass too, which does a delta no harm.
struct ChangedIn {
  bool operator()(const Entry& entry) const {
    return static_cast<uint8_t>(until - entry.generation) < until - since;
  }

  uint64_t since;
  uint64_t until;
};

}  // namespace parashard
