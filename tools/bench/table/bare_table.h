#pragma once

#include <cstdint>
#include <span>

#include "table/row_initializer.h"
#include "tools/bench/table/table_system.h"

namespace parashard {

// The table of the limit server: linear probing and software prefetching, in huge pages. Its rows
// are as large as the product's. It has room for the rows of a default Workload, and is never
// freed.
class BareTable {
 public:
  BareTable();

  // Creates the rows that are absent, and writes each key's row number to `found`.
  void Pull(std::span<const Key> keys, uint32_t* found, float* weights);
  void Push(std::span<const uint32_t> found, const float* gradients);

 private:
  struct Row {
    Key key;
    float shows;
    float clicks;
    uint32_t day;
    float squares;
    float weights[kBenchDim];
  };

  struct Slot {
    uint32_t tag;
    uint32_t row;  // 0 if it is empty.
  };

  // The first row with the tag of `key`. With `is_exact`, the row of that very key.
  uint32_t FindOrCreate(Key key, bool is_exact);
  void Prefetch(uint32_t row) const;

  const TableSpec spec_ = BenchSpec();
  const RowInitializer initializer_{spec_};
  Slot* const slots_;
  Row* const rows_;
  uint32_t size_ = 0;
};

}  // namespace parashard
