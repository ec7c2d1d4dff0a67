#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpu/table/cached_table.h"

namespace parashard {

// A trainer's sparse rows after a pass has written them back. They are still on its device.
struct WrittenBackRows {
  uint64_t pass_id = 0;
  std::vector<CachedTable> tables;
};

// A copy of those written-back rows of a table that the next pass needs too. Copying them lets the
// other rows be freed before that pass allocates its memory.
struct KeptRows {
  // `keys` are the next pass's, by ascending hash.
  static KeptRows Copy(const Device& device, const WrittenBackRows& written_back,
                       const TableSpec& spec, std::span<const Key> keys);

  std::vector<uint32_t> indexes;  // Ascending, among the next pass's keys.
  Indexes uploaded_indexes;
  DeviceArray<float> whole_rows;
};

}  // namespace parashard
