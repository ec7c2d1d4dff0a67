#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "table/rows/entry.h"

namespace parashard {

// What a table needs for delta checkpoints: each save ends a generation, an entry notes the
// generation of its last change, and deletions are listed here.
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

  // No delta can follow a save before `oldest`, so none needs the deletions of that generation.
  void NoteDeletion(Key key) {
    if (oldest < generation) deletions.push_back({key, generation});
  }

  // Drops the history, so that the next save holds all rows.
  void Forget() {
    oldest = generation;
    deletions = std::vector<Deletion>();
  }

  uint64_t generation = 0;
  uint64_t oldest = 0;
  std::vector<Deletion> deletions;
};

// Matches the entries that changed after one generation and up to another. An entry has only the
// low byte of its generation, so a few much older ones match too, which is harmless in a delta.
struct ChangedIn {
  bool operator()(const Entry& entry) const {
    return static_cast<uint8_t>(until - entry.generation) < until - since;
  }

  uint64_t since;
  uint64_t until;
};

}  // namespace parashard
