#pragma once

// Linking this replaces what would make two runs of one seed differ: the product's UniqueId, and
// the options of RocksDB that leave its files to the timing of its threads.

#include <cstdint>

namespace parashard {

// Begins the series of ids anew.
void SeedUniqueIds(uint64_t seed);

}  // namespace parashard
