#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "dataset/file_reader.h"

namespace parashard {

// A K-minimum-values sketch, which counts distinct keys in fixed memory: exactly up to 1,024, and
// beyond that to about 3%.
class DistinctKeys {
 public:
  void Add(Key key);
  uint64_t count() const;

 private:
  std::set<uint64_t> smallest_;
  uint64_t bound_ = std::numeric_limits<uint64_t>::max();
};

// Statistics of any amount of data, in fixed memory.
struct DataProfile {
  struct Slot {
    uint64_t filled = 0;  // The samples that have an id in it.
    uint64_t ids = 0;
    uint64_t most_ids = 0;
    DistinctKeys distinct;
    bool has_amounts = false;  // It was likely meant to be dense.
  };

  struct Column {
    uint64_t filled = 0;
    double sum = 0;
    float min = std::numeric_limits<float>::infinity();
    float max = -std::numeric_limits<float>::infinity();
  };

  void Add(const ParsedChunk& chunk);

  uint64_t rows = 0;
  uint64_t bytes = 0;  // In memory.
  uint64_t multiline_rows = 0;
  uint64_t bad_row_count = 0;
  std::vector<std::string> first_bad_rows;
  double label_sum = 0;
  std::set<std::string> other_labels;
  std::vector<Slot> slots;
  std::vector<Column> dense;
  DistinctKeys keys;
};

}  // namespace parashard
